"""The inside and outside passes, for every storage. See ``layout.py`` for where things lie."""

import math
from typing import Any

import numpy as np

from ...base.arrays import Floats, Ints
from ...base.jit import inner_kernel
from ...base.simd import (
    LANES,
    absolute,
    accumulate,
    at,
    exponent_of,
    fma,
    load,
    maximum,
    power_of_two,
    prefetch,
    splat,
    store,
    where_above,
)
from .layout import (
    BOTTOMS,
    BRACKET,
    COMPONENTS,
    FEATURE,
    FEATURE_BACK,
    FEATURES,
    LIFT_INSIDE,
    LIFT_OUTSIDE,
    NO_WEIGHT,
    PAIRS,
    PARENT,
    PARENT_BACK,
    ROOT,
    SMALLEST_POWER,
    TOPS,
    UNARY,
    UNARY_BACK,
    Batch,
    Program,
    Words,
    Workspace,
)
from .panels import multiply

#: Components are computed for this many vectors at a time, so that they are still in cache when they are used.
RUN_VECTORS = 16384


@inner_kernel
def lay_out(space: Workspace, batch: Batch) -> None:
    space.row[1] = 0
    for width in range(1, batch.length + 1):
        lanes = (batch.length - width + 1) * batch.sentences
        space.row[width + 1] = space.row[width] + (lanes + LANES - 1) // LANES * LANES


@inner_kernel
def tile_at(row: Ints, width: int, lane: int, word_rows: int, wide_rows: int) -> int:
    """Where a lane's first value is, in an array of tiles."""
    tile = row[width] + lane - lane % LANES
    return lane % LANES + (
        tile * word_rows if width == 1 else row[2] * word_rows + (tile - row[2]) * wide_rows
    )


@inner_kernel
def feature_layout(stages: Ints, row: Ints, length: int) -> tuple[int, int, int]:
    """The strides of the one-word and the wider features, and where lane 0 of the wider ones would be."""
    # Odd multiples of a vector spread the rows over the cache's sets.
    word_stride, wide_stride = row[2] | LANES, (row[length + 1] - row[2]) | LANES
    return word_stride, wide_stride, stages[0, FEATURES, 0] * word_stride - row[2]


@inner_kernel
def add_word(words: Words, word: int, vector: Floats, states: int) -> int:
    """Write a word's vector, with its largest value near 1, and return its exponent."""
    for state in range(states):
        vector[state] = 0
    for part in range(words.mixture_indptr[word], words.mixture_indptr[word + 1]):
        basis, share = words.mixture_indices[part], words.mixture_data[part]
        for entry in range(words.basis_indptr[basis], words.basis_indptr[basis + 1]):
            vector[np.uint32(at(words.basis_indices, entry))] += share * at(words.basis_data, entry)
    size = 0.0
    for state in range(states):
        size = max(size, abs(vector[state]))
    power = max(math.frexp(size)[1], -SMALLEST_POWER)
    shrink = math.ldexp(1.0, -power)
    for state in range(states):
        vector[state] *= shrink
    return power


@inner_kernel
def _look_up(words: Words, member: int, states: int, space: Workspace, batch: Batch) -> None:
    """Write the words' vectors into the chart."""
    for place in range((space.row[2] - LANES) * states, space.row[2] * states, LANES):
        store(space.bottom, place, splat(space.bottom, 0))  # the last tile has spare lanes
    for lane in range(batch.length * batch.sentences):
        word = batch.words[lane % batch.sentences * batch.length + lane // batch.sentences]
        space.exponent[lane] = add_word(words, member * words.size + word, space.word, states)
        first = tile_at(space.row, 1, lane, states, 0)
        for state in range(states):
            space.bottom[np.uint64(first + state * LANES)] = space.word[state]


@inner_kernel
def scale_splits(program: Program, space: Workspace, batch: Batch, width: int, largest_of: Floats) -> None:
    """Bring each split of a span to the scale of its largest, whose exponent is written to ``largest_of``."""
    row, exponent, scales, count = space.row, space.exponent, space.split_scale, batch.sentences
    for lane in range(0, row[width + 1] - row[width], LANES):
        largest = splat(exponent, NO_WEIGHT)
        for split in range(1, width):
            both = load(exponent, at(row, split) + lane) + load(
                exponent, at(row, width - split) + lane + split * count
            )
            store(scales, lane * width + split * LANES, both)
            largest = maximum(both, largest)
        store(largest_of, lane, largest)
        used = load(program.lanes, max(0, lane + LANES - (batch.length - width + 1) * count))
        for place in range(lane * width + LANES, (lane + LANES) * width, LANES):
            store(scales, place, power_of_two(load(scales, place) - largest) * used)


@inner_kernel
def _rescale(space: Workspace, bottom: Floats, states: int, first: int) -> None:
    """Bring each lane's largest value near 1, by a power of two so that nothing is rounded."""
    zero, nothing = splat(bottom, 0), splat(bottom, NO_WEIGHT)
    size = other = zero
    for state in range(states):
        size, other = other, maximum(absolute(load(bottom, state * LANES)), size)
    size = maximum(size, other)
    power, lost = exponent_of(size), nothing - where_above(size, zero, nothing)
    store(space.exponent, first, maximum(load(space.exponent, first) + power + lost, nothing))
    shrink = power_of_two(zero - power)
    store(space.shrink, first, shrink)
    for state in range(states):
        store(bottom, state * LANES, load(bottom, state * LANES) * shrink)


@inner_kernel
def _split(
    features: Floats, gradient: Any, left: int, right: int, scale: Any, value: Any, viterbi: Any
) -> Any:
    """Inside: add one split to a component's ``value``. Outside: hand that value's share to the children."""
    if gradient is None:
        return accumulate(load(features, left) * scale, load(features, right), value, viterbi)
    share = value * scale
    store(gradient, left, fma(share, load(features, right), load(gradient, left)))
    store(gradient, right, fma(share, load(features, left), load(gradient, right)))
    return value


@inner_kernel
def values_at(stages: Ints, space: Workspace, width: int, first_lane: int, lane: int) -> tuple[Floats, int]:
    """Where the components' inside values go, for a lane of a run, and how many rows their tiles have."""
    if len(space.values):
        rows = max(stages[1, COMPONENTS, 0], stages[2, COMPONENTS, 0])
        return space.values[tile_at(space.row, width, lane, np.int64(0), rows) :], rows
    rows = stages[min(width, 3) - 1, COMPONENTS, 0]
    return space.components[(lane - first_lane) * rows :], rows


@inner_kernel
def _splits(
    program: Program, stages: Ints, space: Workspace, batch: Batch, run: Any, gradient: Any, viterbi: Any
) -> None:
    """Visit every split of every component, for a run of tiles: its width, first lane and last."""
    width, first_lane, last_lane = run
    row, features, scales, count = space.row, space.features, space.split_scale, batch.sentences
    word_stride, wide_stride, wide_base = feature_layout(stages, row, batch.length)
    stage = stages[min(width, 3) - 1]
    components, pairs = stage[COMPONENTS, 0], stage[PAIRS, 0]
    values, tile_size = values_at(stages, space, width, first_lane, first_lane)
    before, last_word = row[width - 1], (width - 1) * count
    for component in range(components):
        word_left, word_right = at(program.ints, pairs), at(program.ints, pairs + 1)
        wide_left, wide_right = at(program.ints, pairs + 2), at(program.ints, pairs + 3)
        pairs += 4
        next_left = (at(program.ints, pairs + 2) - wide_left) * wide_stride
        next_right = (at(program.ints, pairs + 3) - wide_right) * wide_stride
        for lane in range(first_lane, last_lane, LANES):
            value, slot = splat(features, 0), (lane - first_lane) * tile_size + component * LANES
            if gradient is not None:
                value = load(space.components, (lane - first_lane) * components + component * LANES)
            first, last = word_left * word_stride + lane, word_right * word_stride + lane + last_word
            left, right = (
                wide_base + wide_left * wide_stride + lane,
                wide_base + wide_right * wide_stride + lane,
            )
            scale = lane * width + LANES
            if width == 2:
                value = _split(features, gradient, first, last, load(scales, scale), value, viterbi)
            else:
                if word_left >= 0 and wide_right >= 0:
                    rest = right + before + count
                    value = _split(features, gradient, first, rest, load(scales, scale), value, viterbi)
                if wide_left >= 0 and word_right >= 0:
                    factor = load(scales, scale + (width - 2) * LANES)
                    value = _split(features, gradient, left + before, last, factor, value, viterbi)
                if wide_left >= 0 and wide_right >= 0:
                    for split in range(2, width - 1):
                        one, other = left + at(row, split), right + at(row, width - split) + split * count
                        factor = load(scales, scale + (split - 1) * LANES)
                        if gradient is None:
                            prefetch(features, one + next_left)
                            prefetch(features, other + next_right)
                        value = _split(features, gradient, one, other, factor, value, viterbi)
            if gradient is None:
                store(values, slot, value)


@inner_kernel
def _run_lanes(stage: Ints) -> int:
    return max(1, RUN_VECTORS // max(1, stage[COMPONENTS, 0])) * LANES


@inner_kernel
def inside_pass(
    program: Program, words: Words, member: int, space: Workspace, batch: Batch, viterbi: Any
) -> None:
    """Fill the chart. The sentences' weights are left in ``space.tiles[1]``, scaled as the widest spans are."""
    stages, row = program.stages[member], space.row
    word_stride, wide_stride, wide_base = feature_layout(stages, row, batch.length)
    _look_up(words, member, stages[0, BOTTOMS, 0], space, batch)
    for width in range(1, batch.length + 1):
        stage, lanes = stages[min(width, 3) - 1], row[width + 1] - row[width]
        stride, base = (word_stride, 0) if width == 1 else (wide_stride, wide_base + row[width])
        run = _run_lanes(stage)
        if width > 1:
            scale_splits(program, space, batch, width, space.exponent[row[width] :])
        for lane in range(0, lanes, LANES):
            top = bottom = space.bottom[tile_at(row, width, lane, stages[0, BOTTOMS, 0], stage[BOTTOMS, 0]) :]
            if width > 1:
                if lane % run == 0:
                    _splits(
                        program, stages, space, batch, (width, lane, min(lanes, lane + run)), None, viterbi
                    )
                components = values_at(stages, space, width, lane - lane % run, lane)[0]
                multiply(program, stage[PARENT], components, bottom, np.int64(LANES), viterbi)
            _rescale(space, bottom, stage[BOTTOMS, 0], row[width] + lane)
            if stage[UNARY, 0] >= 0:
                top = space.tiles[0]
                multiply(program, stage[UNARY], bottom, top, np.int64(LANES), viterbi)
            multiply(program, stage[FEATURE], top, space.features[base + lane :], stride, viterbi)
            if width == batch.length:
                weight = splat(top, 0)
                for state in range(stage[TOPS, 0]):
                    root = splat(top, program.floats[stage[ROOT, 1] + state])
                    weight = accumulate(root, load(top, state * LANES), weight, viterbi)
                store(space.tiles[1], lane, weight)


@inner_kernel
def _read_out(
    program: Program, stage: Ints, space: Workspace, bottom: Floats, posterior: Floats, rows: int
) -> None:
    """Add one tile's bracket posteriors; its tops' outside weights are in ``space.tiles[0]``."""
    inside, outside, ints = bottom, space.tiles[0], program.ints
    if stage[LIFT_INSIDE, 0] >= 0:
        inside, outside = space.tiles[2], space.tiles[3]
        multiply(program, stage[LIFT_INSIDE], bottom, inside, np.int64(LANES), None)
        multiply(program, stage[LIFT_OUTSIDE], space.tiles[0], outside, np.int64(LANES), None)
    index, weight = stage[BRACKET, 0], stage[BRACKET, 1]
    for bracket in range(0, rows * LANES, LANES):
        total, terms = load(posterior, bracket), at(ints, index)
        for term in range(terms):
            both = load(outside, at(ints, index + 1 + 2 * term)) * load(
                inside, at(ints, index + 2 + 2 * term)
            )
            total = fma(splat(inside, at(program.floats, weight + term)), both, total)
        store(posterior, bracket, total)
        index, weight = index + 1 + 2 * terms, weight + terms


@inner_kernel
def outside_pass(program: Program, member: int, space: Workspace, batch: Batch) -> None:
    """Differentiate the log of the weights that ``inside_pass`` left, and add to the posteriors."""
    stages, row, gradient = program.stages[member], space.row, space.gradient
    word_stride, wide_stride, wide_base = feature_layout(stages, row, batch.length)
    for index in range(0, wide_base + row[2] + stages[1, FEATURES, 0] * wide_stride + LANES, LANES):
        store(gradient, index, splat(gradient, 0))
    top, seeds = space.tiles[0], space.tiles[1]
    for lane in range(row[batch.length + 1] - row[batch.length]):
        seeds[lane] = 1 / seeds[lane] if lane < batch.sentences and seeds[lane] != 0 else 0
    for width in range(batch.length, 0, -1):
        stage, lanes = stages[min(width, 3) - 1], row[width + 1] - row[width]
        stride, base = (word_stride, 0) if width == 1 else (wide_stride, wide_base + row[width])
        run = _run_lanes(stage)
        if width > 1:
            scale_splits(program, space, batch, width, space.exponent[row[batch.length + 1] :])
        for lane in range(0, lanes, LANES):
            if width == batch.length:
                for state in range(stage[TOPS, 0]):
                    store(
                        top,
                        state * LANES,
                        splat(top, program.floats[stage[ROOT, 1] + state]) * load(seeds, lane),
                    )
            else:
                for feature in range(stage[FEATURES, 0]):
                    store(space.tiles[2], feature * LANES, load(gradient, base + feature * stride + lane))
                multiply(program, stage[FEATURE_BACK], space.tiles[2], top, np.int64(LANES), None)
            bottom = space.bottom[tile_at(row, width, lane, stages[0, BOTTOMS, 0], stage[BOTTOMS, 0]) :]
            posterior = space.posterior[tile_at(row, width, lane, program.brackets, program.phrases) :]
            _read_out(
                program, stage, space, bottom, posterior, program.brackets if width == 1 else program.phrases
            )
            if width == 1:
                continue
            outside, shrink = top, load(space.shrink, row[width] + lane)
            if stage[UNARY, 0] >= 0:
                outside = space.tiles[2]
                multiply(program, stage[UNARY_BACK], top, outside, np.int64(LANES), None)
            for state in range(0, stage[BOTTOMS, 0] * LANES, LANES):
                store(outside, state, load(outside, state) * shrink)
            components = space.components[lane % run * stage[COMPONENTS, 0] :]
            multiply(program, stage[PARENT_BACK], outside, components, np.int64(LANES), None)
            if (lane + LANES) % run == 0 or lane + LANES == lanes:
                _splits(
                    program, stages, space, batch, (width, lane - lane % run, lane + LANES), gradient, None
                )
