"""Running the chart kernels: on many sentences for their weights and trees, or on one for its whole chart."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ..base.arrays import Floats, Ints
from ..base.simd import LANES
from ..models.storage import DenseTensor
from .kernels import layout
from .kernels.batches import sum_batches, viterbi_batches
from .kernels.layout import Program, Results, Words, Workspace
from .program import Compiled
from .workspace import BATCH_WORDS, plan_batches, workspace

Task = Literal["weigh", "marginals", "mbr", "viterbi"]


def run(
    compiled: Compiled,
    program: Program,
    words: Words,
    sentences: Sequence[Sequence[int]],
    task: Task,
) -> tuple[Results, Workspace]:
    """Parse non-empty sentences of word ids, sorted by length. The workspace is left with the last one's chart."""
    lengths = np.fromiter(map(len, sentences), int, len(sentences))
    tokens = np.fromiter(itertools.chain.from_iterable(sentences), int, lengths.sum())
    dense = isinstance(compiled.model.members[0].transitions, DenseTensor)  # much work on a small chart
    batches = plan_batches(lengths, BATCH_WORDS * (4 if dense else 1))
    outside = task in ("marginals", "mbr")
    space, trail, scratch = workspace(program, batches, outside)
    results = Results.empty(len(sentences), len(tokens), len(program.stages))
    if task == "viterbi":
        viterbi_batches(program, words, space, tokens, batches, results)
    else:
        sum_batches(
            program,
            words,
            space,
            trail,
            (tokens, batches, outside, task == "mbr"),
            compiled.decoder,
            scratch,
            results,
        )
    return results, space


def mixture_weight(results: Results, viterbi: bool) -> tuple[Floats, Floats]:
    """The sign and the log magnitude of each sentence's weight, or best derivation, in the members' mixture."""
    exponent = np.where(results.weight != 0, results.exponent, layout.NO_WEIGHT)
    largest = exponent.max(axis=1)
    scaled = np.ldexp(results.weight, exponent - largest[:, None]) / results.weight.shape[1]
    total = scaled.max(axis=1) if viterbi else scaled.sum(axis=1)
    with np.errstate(divide="ignore"):
        return np.sign(total), np.log(np.abs(total)) + largest * np.log(2)


@dataclass(frozen=True, eq=False)
class Chart:
    """One member's chart of one sentence, a row for each span, in order of width and then of start.

    A span's true inside vectors are its rows times ``2 ** exponent``. Its outside vectors are scaled so that
    inside times outside is a posterior; they exist if the task was ``marginals`` or ``mbr``.
    """

    compiled: Compiled
    member: int
    length: int
    weight: float  # of the sentence, times 2 ** -exponent[-1]
    _space: Workspace  # valid until this thread's next chart: read what is needed before that

    def span(self, start: Ints | int, end: Ints | int) -> Ints | int:
        """The row of a span."""
        narrower = end - start - 1
        return narrower * self.length - narrower * (narrower - 1) // 2 + start

    @cached_property
    def spans(self) -> tuple[Ints, Ints]:
        """Each row's start and end."""
        narrower, start = np.nonzero(np.tri(self.length, dtype=bool)[::-1])
        return start, start + narrower + 1

    @cached_property
    def _lanes(self) -> Ints:
        start, end = self.spans
        return self._space.row[end - start] + start

    @cached_property
    def exponent(self) -> Ints:
        return self._space.exponent[self._lanes].astype(np.int32)

    def _untile(self, tiles: Floats, word_rows: int, wide_rows: int) -> tuple[Floats, Floats]:
        word, total = self._space.row[2], self._space.row[self.length + 1]
        first = tiles[: word * word_rows].reshape(word // LANES, word_rows, LANES)
        rest = tiles[first.size :][: (total - word) * wide_rows].reshape(
            (total - word) // LANES, wide_rows, LANES
        )
        words, wide = self._lanes[: self.length], self._lanes[self.length :] - word
        return first[words // LANES, :, words % LANES], rest[wide // LANES, :, wide % LANES]

    def _spread(self, parts: tuple[Floats, Floats], columns: tuple[Ints, Ints], size: int) -> Floats:
        rows = np.zeros((len(self._lanes), size), parts[0].dtype)
        rows[: self.length, columns[0]], rows[self.length :, columns[1]] = parts
        return rows

    def _by_feature(self, values: Floats) -> Floats:
        shape, row = self.compiled.shapes[self.member], self._space.row
        columns, strides = (shape.word.features, shape.wide.features), (row[2], row[self.length + 1] - row[2])
        first = values[: len(columns[0]) * (strides[0] | LANES)].reshape(-1, strides[0] | LANES)
        rest = values[first.size :][: len(columns[1]) * (strides[1] | LANES)].reshape(-1, strides[1] | LANES)
        parts = first.T[: self.length], rest.T[self._lanes[self.length :] - row[2]]
        return self._spread(parts, columns, shape.feature.shape[0])

    @cached_property
    def bottom(self) -> Floats:
        """Inside vectors below the unary layer: (spans, states)."""
        shape = self.compiled.shapes[self.member]
        columns = (shape.word.bottoms, shape.wide.bottoms)
        return self._spread(
            self._untile(self._space.bottom, *map(len, columns)), columns, shape.member.states
        )

    @cached_property
    def features(self) -> tuple[Floats, Floats]:
        """The left and the right features of ``Factored``: (spans, features) each; 0 where no component uses one."""
        shape, both = self.compiled.shapes[self.member], self._by_feature(self._space.features)
        return both[:, : shape.right_offset], both[:, shape.right_offset :]

    @cached_property
    def top_outside(self) -> Floats:
        """Outside vectors above the unary layer: (spans, states)."""
        shape = self.compiled.shapes[self.member]
        outside = self._by_feature(self._space.gradient) @ shape.feature
        outside[-1] = shape.member.root / self.weight if self.weight else 0
        return outside

    @cached_property
    def posteriors(self) -> Floats:
        """Of ``compiled.brackets``, phrases and then tags: (spans, brackets)."""
        sizes = len(self.compiled.brackets), len(self.compiled.brackets.phrases)
        columns = np.arange(sizes[0]), np.arange(sizes[1])
        return self._spread(self._untile(self._space.posterior, *sizes), columns, sizes[0])


def chart(
    compiled: Compiled,
    member: int,
    sentence: Sequence[int],
    task: Task,
    *,
    precise: bool = False,
    words: Words | None = None,
) -> Chart:
    """The chart of a non-empty sentence of known word ids: sums, sums with the outside pass, or maxima.

    It is in float64 if ``precise``, or if float32 loses the sentence's weight.
    """
    program, table = compiled.program(task == "viterbi", precise), words or compiled.words
    alone = program._replace(stages=program.stages[member : member + 1])
    results, space = run(compiled, alone, table, [[member * table.size + word for word in sentence]], task)
    if not precise and results.lost()[0]:
        return chart(compiled, member, sentence, task, precise=True, words=words)
    return Chart(compiled, member, len(sentence), float(results.weight[0, 0]), space)
