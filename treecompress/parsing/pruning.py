"""Coarse-to-fine parsing: a cheap chart says which symbols each span may have, and the members try only those."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import vstack

from ..base.arrays import Ints
from ..base.simd import LANES
from ..models.automaton import Automaton, Lexicon, Readout
from ..models.model import Model
from .chart import run
from .kernels.layout import COMPONENTS, Batch, Results, Words
from .program import Compiled, stack_lexicons
from .workspace import BATCH_WORDS, decoder_space, plan_batches, table

#: The descent keeps each component's value at each span. Beyond this many, the whole outside pass is taken.
_MOST_VALUES = 1 << 27


def whole_vectors(size: int) -> int:
    return int(-(-size // LANES) * LANES)


class Pruner:
    """The coarse pass. A subclass has the fine passes for one storage."""

    #: The room that the fine passes get at first, and at most. A sentence that needs more is parsed unpruned.
    room: tuple[int, int]
    #: For the coarse descent: below every threshold that its posteriors are held to.
    negligible: float

    def __init__(self, compiled: Compiled, coarse: Automaton, symbol: Ints) -> None:
        # With symbols' numbers as its labels, the coarse grammar's bracket posteriors are those of the symbols.
        layer, size = coarse.layer, symbol.max() + 1
        pairs, label = np.unique(symbol[layer.parent] * size + symbol[layer.child], return_inverse=True)
        chains = tuple(tuple(map(str, dict.fromkeys(divmod(pair, size)))) for pair in pairs.tolist())
        member = replace(coarse, readout=Readout(0 * symbol), unary=replace(layer, label=label))
        self.compiled, self.coarse = compiled, Compiled(Model((member,), compiled.model.vocabulary, chains))
        self._program = self.coarse.program(viterbi=False, negligible=self.negligible)
        named = self.coarse.brackets
        self.coarse_brackets = (
            np.array([int(chain[0]) for chain in named.chains[: len(named)]]),
            len(named.phrases),
        )

    def shown(self, labels: Ints) -> tuple[Ints, Ints]:
        """In compressed rows, each label's brackets over one word and then over several."""
        rows = [self.compiled.brackets.of_items(labels, one_word) for one_word in (True, False)]
        rows[1].resize(rows[0].shape)
        both = vstack(rows, format="csr")[np.arange(2 * len(labels)).reshape(2, -1).T.ravel()]
        return both.indptr.astype(int), both.indices.astype(int)

    def lexicons(self, members: list[Lexicon]) -> tuple[Lexicon, list[Lexicon]]:
        """From the members' lexicons, that of the coarse grammar and those of the fine passes."""
        raise NotImplementedError

    def tables(self, members: list[Lexicon]) -> tuple[Words, Words]:
        coarse, fine = self.lexicons(members)
        return stack_lexicons([coarse], self.coarse.shapes), stack_lexicons(fine)

    @cached_property
    def own_tables(self) -> tuple[Words, Words]:
        return self.tables([member.lexicon for member in self.compiled.model.members])

    def refine(self, room: int, length: int, words: Words, *arguments: Any) -> bool:
        """Run the fine passes on a batch. False if they need more room."""
        raise NotImplementedError

    def run(self, tables: tuple[Words, Words], sentences: Sequence[Sequence[int]]) -> Results:
        """As ``chart.run`` does for MBR. A sentence that pruning loses has no weight."""
        lengths, coarse, decoder = np.array(list(map(len, sentences))), self.coarse, self.compiled.decoder
        results = Results.empty(len(sentences), lengths.sum(), decoder.members)
        for first, token, length, count in plan_batches(lengths, BATCH_WORDS).tolist():
            ids, room = sentences[first : first + count], self.room[0]
            values = self._program.stages[..., COMPONENTS, 0].max() * length**2 // 2
            program = self._program if values <= _MOST_VALUES else coarse.program(viterbi=False)
            rough, space = run(coarse, program, tables[0], ids, "marginals")
            if space.posterior.dtype != np.float32:  # the weights are too large for the fine passes
                break
            lanes = space.row[length + 1] + LANES
            fine = space._replace(posterior=table("fine", np.float32, decoder.size * lanes))
            part = Results(
                results.weight[first:],
                results.exponent[first:],
                results.nodes[3 * token :],
                results.node_count[first:],
            )
            arguments = (
                (space, fine),
                Batch(length, count, np.ravel(ids)),
                decoder,
                decoder_space(lanes, length, np.float32),
                part,
            )
            while not self.refine(room, length, tables[1], *arguments):
                room *= 2
                if room > self.room[1]:
                    part.weight[:count] = 0
                    break
            part.weight[:count][rough.lost()] = 0
        return results
