"""The fine passes for an ensemble of CP models, over the spans and labels that its first member finds likely.

So few are left that each span is taken alone, with its components as vector lanes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...base.arrays import Floats, Ints
from ...base.jit import inner_kernel, lean_kernel
from ...base.simd import LANES, NO_DENORMALS, at, fma, load, splat, store, swap_float_mode
from .layout import NO_WEIGHT, Batch, Results, Words, Workspace
from .mbr import Decoder, DecoderSpace, best_trees, clear_posteriors
from .walk import add_word, tile_at

#: The least posterior of a label in the first member's chart.
THRESHOLD = 4e-3
_FAINT = 1e-9  # a state with a smaller share of its span's inside weight is dropped
_NEGLIGIBLE = 1e-5  # a state with a smaller posterior hands no outside weight on
# A span's vectors over components: its two features, and their outside weights.
LEFT, RIGHT, LEFT_OUTSIDE, RIGHT_OUTSIDE = range(4)


class Factors(NamedTuple):
    """All members' matrices in compressed rows, by state."""

    label_of_bracket: Ints  # of the coarse chart
    coarse_phrases: int
    first_state: Ints  # (members, labels + 1): states are numbered by label
    roots: Floats  # (members, states)
    indptr: Ints  # (members, 4, states + 1): parent, left and right factor; unary entries by child
    column: Ints
    weight: Floats
    chain: Ints  # for a unary entry, its label
    shown_indptr: Ints  # (2 * labels + 1,) the brackets of a label over one word, and over several
    shown: Ints
    threshold: float


class Cells(NamedTuple):
    """A sentence's live spans, by width and then by start."""

    cell_at: Ints  # (length + 1, length) by width and start; -1 for none
    spans: Ints  # (cells + 1, 4): width, start, first of its labels, exponent
    labels: Ints
    states: Floats  # (cells, 2, states): bottom and top
    features: Floats  # (cells, 4, rank)
    components: Floats  # (rank,)
    outside: Floats  # (states,) zero between uses
    word: Floats


@inner_kernel
def _find_cells(factors: Factors, cells: Cells, coarse: Workspace, batch: Batch, sentence: int) -> int:
    """Returns their number, or -1 if there is too little room."""
    count, used, brackets = 0, 0, len(factors.label_of_bracket)
    for width in range(1, batch.length + 1):
        for start in range(batch.length - width + 1):
            if count >= len(cells.states) or used + brackets > len(cells.labels):
                return -1
            first, before = (
                tile_at(
                    coarse.row, width, start * batch.sentences + sentence, brackets, factors.coarse_phrases
                ),
                used,
            )
            for bracket in range(brackets if width == 1 else factors.coarse_phrases):
                if at(coarse.posterior, first + bracket * LANES) > factors.threshold:
                    cells.labels[used], twice = factors.label_of_bracket[bracket], False
                    for other in range(before, used):
                        twice |= cells.labels[other] == cells.labels[used]
                    used += not twice
            cells.cell_at[width, start] = count if used > before else -1
            cells.spans[count, 0], cells.spans[count, 1], cells.spans[count, 2] = width, start, before
            count += used > before
    cells.spans[count, 2] = used
    return count


@inner_kernel
def _dot(factors: Factors, rows: Ints, state: int, vector: Floats) -> Any:
    total = np.float32(0)
    for entry in range(at(rows, state), at(rows, state + 1)):
        total += at(factors.weight, entry) * at(vector, at(factors.column, entry))
    return total


@inner_kernel
def _add_row(factors: Factors, rows: Ints, state: int, times: float, vector: Floats) -> None:
    for entry in range(at(rows, state), at(rows, state + 1)):
        vector[at(factors.column, entry)] += at(factors.weight, entry) * times


@inner_kernel
def _add_product(one: Floats, other: Floats, times: float, target: Floats) -> None:
    for lane in range(0, len(target), LANES):
        store(target, lane, fma(load(one, lane) * splat(one, times), load(other, lane), load(target, lane)))


@inner_kernel
def _clear(vector: Floats) -> None:
    for lane in range(0, vector.size, LANES):
        store(vector, lane, splat(vector, 0))


@inner_kernel
def _children(cells: Cells, cell: int, split: int) -> tuple[int, int, int]:
    """The two cells of a split and the sum of their exponents, which is ``NO_WEIGHT`` if one is not alive."""
    width, start = cells.spans[cell, 0], cells.spans[cell, 1]
    left, right = cells.cell_at[split, start], cells.cell_at[width - split, start + split]
    return left, right, cells.spans[left, 3] + cells.spans[right, 3] if min(left, right) >= 0 else NO_WEIGHT


@inner_kernel
def _inside(factors: Factors, words: Words, member: int, cells: Cells, cell: int, tokens: Ints) -> None:
    rows, first_state, width = factors.indptr[member], factors.first_state[member], cells.spans[cell, 0]
    bottom, top, features = cells.states[cell, 0], cells.states[cell, 1], cells.features[cell]
    labels, largest, size = cells.labels[cells.spans[cell, 2] : cells.spans[cell + 1, 2]], NO_WEIGHT, 0.0
    _clear(top)
    _clear(features)
    _clear(cells.components)
    if width == 1:
        largest = add_word(
            words, member * words.size + tokens[cells.spans[cell, 1]], cells.word, len(cells.word)
        )
    for split in range(1, width):
        largest = max(largest, _children(cells, cell, split)[2])
    for split in range(1, width):
        left, right, power = _children(cells, cell, split)
        if power > NO_WEIGHT:
            scale = math.ldexp(1.0, power - largest)
            _add_product(cells.features[left, LEFT], cells.features[right, RIGHT], scale, cells.components)
    for label in labels:
        for state in range(first_state[label], first_state[label + 1]):
            bottom[state] = (
                cells.word[state] if width == 1 else _dot(factors, rows[0], state, cells.components)
            )
            size = max(size, bottom[state])
    power = math.frexp(size)[1]
    cells.spans[cell, 3], shrink = largest + power if size else 2 * NO_WEIGHT, math.ldexp(1.0, -power)
    for label in labels:
        for state in range(first_state[label], first_state[label + 1]):
            bottom[state] *= shrink if bottom[state] > _FAINT * size else 0
            if bottom[state]:
                _add_row(factors, rows[3], state, bottom[state], top)
    for label in labels:
        for state in range(first_state[label], first_state[label + 1]):
            if top[state]:
                _add_row(factors, rows[1], state, top[state], features[LEFT])
                _add_row(factors, rows[2], state, top[state], features[RIGHT])


@inner_kernel
def _outside(factors: Factors, member: int, cells: Cells, cell: int, seed: float, posterior: Floats) -> None:
    """Hand a cell's outside weights down, and add its brackets' posteriors. ``seed`` is 0 below the root."""
    rows, first_state, width = factors.indptr[member], factors.first_state[member], cells.spans[cell, 0]
    bottom, top, features, outside = (
        cells.states[cell, 0],
        cells.states[cell, 1],
        cells.features[cell],
        cells.outside,
    )
    labels, matters = cells.labels[cells.spans[cell, 2] : cells.spans[cell + 1, 2]], False
    _clear(outside)
    _clear(cells.components)
    for label in labels:
        for state in range(first_state[label], first_state[label + 1]):
            if top[state]:
                outside[state] = (
                    _dot(factors, rows[1], state, features[LEFT_OUTSIDE])
                    + seed * factors.roots[member, state]
                )
                outside[state] += _dot(factors, rows[2], state, features[RIGHT_OUTSIDE])
    for label in labels:
        for state in range(first_state[label], first_state[label + 1]):
            below = np.float32(0)
            for entry in range(rows[3, state], rows[3, state + 1] if bottom[state] else 0):
                share = at(factors.weight, entry) * at(outside, at(factors.column, entry))
                below += share
                chain = 2 * at(factors.chain, entry) + (width > 1)
                for shown in range(
                    factors.shown_indptr[chain], factors.shown_indptr[chain + 1] if share else 0
                ):
                    posterior[factors.shown[shown] * LANES] += share * bottom[state]
            if width > 1 and below * bottom[state] > _NEGLIGIBLE:
                _add_row(factors, rows[0], state, below, cells.components)
                matters = True
    for split in range(1, width if matters else 0):
        left, right, power = _children(cells, cell, split)
        if power > NO_WEIGHT:
            scale = math.ldexp(1.0, power - cells.spans[cell, 3])
            _add_product(
                cells.components, cells.features[right, RIGHT], scale, cells.features[left, LEFT_OUTSIDE]
            )
            _add_product(
                cells.components, cells.features[left, LEFT], scale, cells.features[right, RIGHT_OUTSIDE]
            )


@lean_kernel
def refine_batch(
    factors: Factors,
    words: Words,
    cells: Cells,
    spaces: Any,
    batch: Batch,
    decoder: Decoder,
    scratch: DecoderSpace,
    results: Results,
) -> bool:
    """Parse a batch whose coarse chart is in the first of two workspaces. False if the cells have too little room."""
    coarse, fine = spaces
    mode = swap_float_mode(NO_DENORMALS)
    clear_posteriors(decoder, fine, batch)
    for sentence in range(batch.sentences):
        count = _find_cells(factors, cells, coarse, batch, sentence)
        if count < 0:
            swap_float_mode(mode)
            return False
        for member in range(decoder.members if cells.cell_at[batch.length, 0] >= 0 else 0):
            for cell in range(count):
                _inside(factors, words, member, cells, cell, batch.words[sentence * batch.length :])
            weight = 0.0
            for label in cells.labels[cells.spans[count - 1, 2] : cells.spans[count, 2]]:
                for state in range(
                    factors.first_state[member, label], factors.first_state[member, label + 1]
                ):
                    weight += factors.roots[member, state] * cells.states[count - 1, 1, state]
            results.weight[sentence, member], results.exponent[sentence, member] = (
                weight,
                cells.spans[count - 1, 3],
            )
            for cell in range(count - 1 if weight else -1, -1, -1):
                lane = cells.spans[cell, 1] * batch.sentences + sentence
                posterior = fine.posterior[
                    tile_at(fine.row, cells.spans[cell, 0], lane, decoder.size, decoder.phrases) :
                ]
                _outside(factors, member, cells, cell, (cell == count - 1) / weight, posterior)
    best_trees(decoder, fine, scratch, batch, results.nodes, results.node_count)
    swap_float_mode(mode)
    return True
