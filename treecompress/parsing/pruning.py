"""Coarse-to-fine parsing of latent grammars. The coarse grammar is the first member's projection onto its symbols."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, vstack

from ..base.arrays import Floats, Ints
from ..base.errors import DivergenceError
from ..base.simd import LANES
from ..models.automaton import Automaton, Readout, UnaryLayer
from ..models.expectations import expectations
from ..models.groups import symbols
from ..models.model import Model
from ..models.storage import SparseRules
from .chart import run
from .kernels import edges
from .kernels.edges import Blocks, Graph, refine_batch
from .kernels.layout import Batch, Results
from .program import Compiled, stack_lexicons
from .workspace import BATCH_WORDS, buffer, decoder_space, plan_batches

MOST_SUBSTATES = 128
#: By default a model is pruned if its rules are this many times as many as the coarse grammar's.
WORTHWHILE = 8
_MOST_EDGES = 1 << 23  # a sentence that needs more is parsed unpruned
_LEAST_WEIGHT = 1e-14  # of a rule, relative to the largest: the rest are pruned too


def _entries(member: Automaton) -> tuple[Ints, Floats]:
    """Binary and unary rules as columns of parent, left, right and label; -1 where there is none."""
    rules, layer = member.transitions, member.layer
    assert isinstance(rules, SparseRules)
    binary = [rules.parent, rules.left, rules.right, np.full(len(rules.parent), -1)]
    unary = [layer.parent, layer.child, np.full(len(layer.parent), -1), layer.label]
    return np.hstack([binary, unary], dtype=int), np.concatenate([rules.weight, layer.weight])


def _project(member: Automaton, symbol: Ints) -> Automaton:
    """Average each symbol's states by their expected counts."""
    sums, size, (rules, weight) = expectations(member), symbol.max() + 1, _entries(member)
    parent, left, right, label = rules
    binary = right >= 0
    counts = weight * np.where(
        binary,
        sums.bottom_outside[parent] * sums.top_inside[left] * sums.top_inside[right],
        sums.top_outside[parent] * sums.bottom_inside[left],
    )
    bottoms, tops = (
        np.bincount(symbol, seen, size) + 1e-300 for seen in (sums.bottom_counts, sums.top_counts)
    )
    shape = (size, size, size + 1, label.max() + 2)
    keys = np.ravel_multi_index(
        (symbol[parent], symbol[left], np.where(binary, symbol[right] + 1, 0), label + 1), shape
    )
    keys, block = np.unique(keys, return_inverse=True)
    parent, left, right, label = np.unravel_index(keys, shape)
    binary = right > 0
    weight = np.bincount(block, counts) / np.where(binary, bottoms[parent], tops[parent])
    layer = UnaryLayer(parent[~binary], left[~binary], weight[~binary], weight[~binary], label[~binary] - 1)
    shares = csr_array((sums.bottom_outside / bottoms[symbol], (np.arange(member.states), symbol)))
    return Automaton(
        np.bincount(symbol, member.root * sums.top_inside, size) / sums.mass,
        member.lexicon.project(shares),
        SparseRules(size, parent[binary], left[binary], right[binary] - 1, weight[binary]),
        Readout(member.readout.label[np.unique(symbol, return_index=True)[1]]),
        layer,
    )


def _showing_symbols(model: Model, coarse: Automaton) -> Model:
    """The coarse grammar with symbols' numbers as its labels, so that its brackets' posteriors are the symbols'."""
    layer = coarse.unary
    assert layer is not None
    chains = [
        tuple(map(str, dict.fromkeys(pair))) for pair in zip(layer.parent.tolist(), layer.child.tolist())
    ]
    member = replace(coarse, unary=replace(layer, label=np.arange(len(chains))))
    return Model((member,), model.vocabulary, tuple(chains))


class Pruner:
    """A model's coarse grammar and its rules by block."""

    def __init__(self, compiled: Compiled, groups: list[Ints], coarse: Automaton) -> None:
        self.compiled, self.coarse = compiled, Compiled(_showing_symbols(compiled.model, coarse))
        grammars = [coarse, *compiled.model.members]
        self.words = stack_lexicons([grammar.lexicon for grammar in grammars])
        self._states = max(grammar.states for grammar in grammars)
        self.blocks = self._blocks(grammars, [np.arange(coarse.states), *groups])
        self.coarse.program(viterbi=False)

    @classmethod
    def of(cls, compiled: Compiled, always: bool) -> "Pruner | None":
        """None if the model cannot be pruned, or if it is not worth it and not ``always`` wanted."""
        model = compiled.model
        rules = all(
            isinstance(member.transitions, SparseRules) and member.readout.inside is None
            for member in model.members
        )
        if not (rules and model.nonnegative) or not (
            always or (model.parameters > 20_000 and model.transform.markov_h in (0, None))
        ):
            return None
        groups = [symbols(member, model.labels) for member in model.members]
        names = {
            tuple(member.readout.label[np.unique(group, return_index=True)[1]])
            for member, group in zip(model.members, groups)
        }
        if len(names) > 1 or max(np.bincount(group).max() for group in groups) > MOST_SUBSTATES:
            return None
        try:
            coarse = _project(model.members[0], groups[0])
        except DivergenceError:
            return None
        return (
            cls(compiled, groups, coarse)
            if always or model.parameters > WORTHWHILE * coarse.parameters
            else None
        )

    def _blocks(self, grammars: list[Automaton], groups: list[Ints]) -> Blocks:
        size, brackets = grammars[0].states, self.compiled.brackets
        sizes = np.array([np.bincount(group) for group in groups])
        width = -(-sizes.max() // LANES) * LANES
        shape = (size, size + 1, size, len(self.compiled.model.labels) + 1)  # left, right, parent, label

        def block_keys(rules: Ints, group: Ints) -> Ints:
            parent, left, right = np.append(group, size)[rules[:3]]
            return np.ravel_multi_index((left, right, parent, rules[3] + 1), shape)

        keys = np.unique(block_keys(_entries(grammars[0])[0], groups[0]))
        left, right, parent, label = np.unravel_index(keys, shape)
        states, roots = (
            np.zeros((len(grammars), size, width), int),
            np.zeros((len(grammars), size, width), np.float32),
        )
        first_row, children, vectors, before = [], [], [], 0
        for index, (grammar, group) in enumerate(zip(grammars, groups)):
            order, substate = np.argsort(group, kind="stable"), np.zeros(grammar.states + 1, int)
            substate[order] = (
                np.arange(grammar.states) - (np.cumsum(sizes[index]) - sizes[index])[group[order]]
            )
            states[index, group, substate[:-1]], roots[index, group, substate[:-1]] = (
                np.arange(grammar.states),
                grammar.root,
            )
            rules, weight = _entries(grammar)
            own = block_keys(rules, group)
            block = np.minimum(np.searchsorted(keys, own), len(keys) - 1)
            kept = (keys[block] == own) & (weight > _LEAST_WEIGHT * weight.max())
            above, one, other = substate[rules[:3, kept]]
            rows, row = np.unique((block[kept] * width + one) * width + other, return_inverse=True)
            vectors.append(
                np.bincount(row * width + above, weight[kept], len(rows) * width).astype(np.float32)
            )
            children.append(np.stack([rows // width % width, rows % width], 1).astype(np.uint8))
            first_row.append(before + np.searchsorted(rows // width**2, np.arange(len(keys) + 1)))
            before += len(rows)
        shown = [brackets.of_items(np.maximum(label - 1, 0), one_word) for one_word in (True, False)]
        shown[1].resize(shown[0].shape)
        both = vstack(shown, format="csr")[np.arange(2 * len(keys)).reshape(2, -1).T.ravel()]
        named = self.coarse.brackets
        return Blocks(
            np.stack([parent, left, right], 1).astype(np.int32),
            np.searchsorted(left * (size + 1) + right, np.arange(size * (size + 1) + 1)).astype(np.int32),
            both.indptr.astype(int),
            both.indices.astype(int),
            np.array([int(chain[0]) for chain in named.chains[: len(named)]]),
            len(named.phrases),
            sizes,
            states,
            roots,
            np.array(first_row),
            np.concatenate(children),
            np.concatenate(vectors).reshape(-1, width),
            np.array(edges.THRESHOLDS),
        )

    def _graph(self, spans: int, room: int) -> Graph:
        symbols, width = self.blocks.roots.shape[1:]
        items = room // 4 + 2 * symbols

        def table(name: str, rows: int, columns: int, dtype: type) -> Floats:
            return buffer(name, rows * columns, dtype)[: rows * columns].reshape(rows, columns)

        return Graph(
            table("spans", spans + 1, edges.COLUMNS, int),
            table("symbol", items, 1, np.int32).ravel(),
            table("inside", items, width, np.float32),
            table("outside", items, width, np.float32),
            table("edges", room, 6, np.int32),
            table("value", room, width, np.float32),
            buffer("scale", room, np.float32),
            np.empty((2, symbols), np.int32),
            np.empty(self._states),
        )

    def run(self, sentences: Sequence[Sequence[int]]) -> Results:
        """As ``chart.run`` does for MBR. A sentence that pruning loses has no weight."""
        lengths, coarse, decoder = np.array(list(map(len, sentences))), self.coarse, self.compiled.decoder
        results = Results.empty(len(sentences), lengths.sum(), decoder.members)
        for first, token, length, count in plan_batches(lengths, BATCH_WORDS).tolist():
            ids, spans = sentences[first : first + count], length * (length + 1) // 2
            space = run(coarse, coarse.program(viterbi=False), coarse.words, ids, "marginals", hasty=True)[1]
            lanes = space.row[length + 1] + LANES
            fine = space._replace(posterior=buffer("fine", decoder.size * lanes, np.float32))
            part = Results(
                results.weight[first:],
                results.exponent[first:],
                results.nodes[3 * token :],
                results.node_count[first:],
            )
            batch, scratch, room = (
                Batch(length, count, np.ravel(ids)),
                decoder_space(lanes, length, np.float32),
                1 << 16,
            )
            while not refine_batch(
                self.blocks,
                self.words,
                self._graph(spans, room),
                (space, fine),
                batch,
                decoder,
                scratch,
                part,
            ):
                room *= 2
                if room > _MOST_EDGES:
                    break
        return results
