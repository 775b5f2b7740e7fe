"""An outside pass for non-negative models that follows only what is likely.

A few per cent of a chart hold nearly all of the posterior. So this pass takes one span at a time, and a span
leaves *messages* for its children: outside weights for the features that matter to it. What falls below
a bar is dropped, and the span's other messages grow to make up for it.
"""

from typing import Any

import numpy as np

from ...base.arrays import Floats, Ints
from ...base.jit import inner_kernel
from ...base.simd import LANES, at
from .layout import (
    BOTTOMS,
    BRACKET,
    FEATURE_BACK,
    FEATURES,
    PAIRS,
    PARENT_BACK,
    UNARY_BACK,
    Batch,
    Program,
    Trail,
    Workspace,
)
from .rows import child, row_of
from .walk import feature_layout, scale_splits, tile_at, values_at

#: If less of the posterior than this reaches a word, too much was dropped on the way.
_ENOUGH = 0.5
_TINY = 1e-300  # makes a sum that was added to differ from 0
_FEATURES, _TOPS, _BOTTOMS, _COMPONENTS = range(4)  # the sparse vectors of a trail


@inner_kernel
def _add(trail: Trail, vector: int, count: int, index: int, value: float) -> int:
    """Add to a sparse vector that has ``count`` entries so far, and return how many it has now."""
    before = trail.sums[vector, np.uint32(index)]
    trail.touched[vector, np.uint32(count)] = index
    trail.sums[vector, np.uint32(index)] = before + (value + _TINY)
    return count + (before == 0)


@inner_kernel
def _take(trail: Trail, vector: int, entry: int) -> Any:
    """An entry's index and its value, which is cleared."""
    index = np.uint32(trail.touched[vector, entry])
    value, trail.sums[vector, index] = trail.sums[vector, index], 0
    return np.int64(index), value


@inner_kernel
def _multiply(program: Program, matrix: Ints, trail: Trail, source: int, count: int) -> int:
    """Empty a sparse vector into the next one, through a matrix."""
    filled = 0
    for index in range(count):
        row, times = _take(trail, source, index)
        first, end, columns, weights = row_of(program, matrix, row)
        for entry in range(first, end):
            value = times * at(program.floats, weights + entry)
            filled = _add(trail, source + 1, filled, at(program.ints, columns + entry), value)
    return filled


@inner_kernel
def _send(trail: Trail, message: int, lane: int, feature: int, weight: float) -> None:
    trail.messages[message, 0], trail.messages[message, 1] = trail.inbox[lane], feature
    trail.weights[message], trail.inbox[lane] = weight, message


@inner_kernel
def _to_bottoms(
    program: Program, stage: Ints, trail: Trail, bar: float, message: int, bottom: Floats, posterior: Floats
) -> tuple[int, float]:
    """Take a span's messages through its unary layer, and add its brackets' posteriors.

    Returns the number of likely bottom states, and the posterior of the span.
    """
    features, bottoms, mass = 0, 0, 0.0
    while message:
        feature, weight = trail.messages[message, 1], trail.weights[message]
        features = _add(trail, np.int64(_FEATURES), features, feature, weight)
        message = trail.messages[message, 0]
    for index in range(_multiply(program, stage[FEATURE_BACK], trail, np.int64(_FEATURES), features)):
        top, weight = _take(trail, np.int64(_TOPS), index)
        first, end, columns, weights = row_of(program, stage[UNARY_BACK], top)
        for entry in range(first, end):
            state, outside = at(program.ints, columns + entry), weight * at(program.floats, weights + entry)
            share = outside * at(bottom, state * LANES)
            mass += share
            if share > bar:
                bottoms = _add(trail, np.int64(_BOTTOMS), bottoms, state, outside)
                begin, stop, brackets, _ = row_of(program, stage[BRACKET], entry)
                for shown in range(begin, stop):
                    posterior[np.uint32(at(program.ints, brackets + shown) * LANES)] += share
    return bottoms, mass


@inner_kernel
def _to_children(
    program: Program, stages: Ints, space: Workspace, trail: Trail, batch: Batch, span: Any, used: int
) -> int:
    """Send the messages of a span: its width, lane, likely bottom states and posterior. Returns the next number."""
    (width, lane, bottoms, mass), bar = span, trail.bars[batch.length]
    stage, row, strides = (
        stages[min(width, 3) - 1],
        space.row,
        feature_layout(stages, space.row, batch.length),
    )
    values, shrink = values_at(stages, space, width, lane, lane)[0], space.shrink[row[width] + lane]
    scales, first, sent = (lane - lane % LANES) * width + lane % LANES, used, 0.0
    for index in range(_multiply(program, stage[PARENT_BACK], trail, np.int64(_BOTTOMS), bottoms)):
        component, weight = _take(trail, np.int64(_COMPONENTS), index)
        if weight * shrink * at(values, component * LANES) <= bar:
            continue
        pair = stage[PAIRS, 0] + 4 * component
        for split in range(1, width):
            later = lane + split * batch.sentences
            left, one = child(program, space, strides, pair, split, lane)
            right, other = child(program, space, strides, pair + 1, width - split, later)
            outside = weight * shrink * at(space.split_scale, scales + split * LANES)
            if outside * one * other > bar and used + 2 <= len(trail.weights):
                _send(trail, used, row[split] + lane, left, outside * other)
                _send(trail, used + 1, row[width - split] + later, right, outside * one)
                used, sent = used + 2, sent + outside * one * other
    for message in range(first, used):
        trail.weights[message] *= mass / sent
    return used


@inner_kernel
def descend(program: Program, member: int, space: Workspace, trail: Trail, batch: Batch) -> None:
    """Add to the posteriors, after ``inside_pass``. Where they are too flat for this pass, the weight becomes 0."""
    stages, row, weights, used = program.stages[member], space.row, space.tiles[1], 1
    for lane in range(row[batch.length + 1]):
        trail.inbox[lane] = 0
    root, bar = stages[min(batch.length, 3) - 1, FEATURES, 0], trail.bars[batch.length]
    for sentence in range(batch.sentences):
        if 0 < weights[sentence] < np.inf:
            _send(trail, used, row[batch.length] + sentence, root, 1.0 / weights[sentence])
            used += 1
    for width in range(batch.length, 0, -1):
        stage = stages[min(width, 3) - 1]
        if width > 1:
            scale_splits(program, space, batch, width, space.exponent[row[batch.length + 1] :])
        for lane in range((batch.length - width + 1) * batch.sentences):
            message, bottoms, mass = np.int64(trail.inbox[row[width] + lane]), 0, 0.0
            if message:
                bottom = space.bottom[tile_at(row, width, lane, stages[0, BOTTOMS, 0], stage[BOTTOMS, 0]) :]
                posterior = space.posterior[tile_at(row, width, lane, program.brackets, program.phrases) :]
                bottoms, mass = _to_bottoms(program, stage, trail, bar, message, bottom, posterior)
            if width == 1:
                for index in range(bottoms):
                    _take(trail, np.int64(_BOTTOMS), index)
                if not _ENOUGH < mass < 2:
                    weights[lane % batch.sentences] = 0
            elif bottoms:
                used = _to_children(program, stages, space, trail, batch, (width, lane, bottoms, mass), used)
