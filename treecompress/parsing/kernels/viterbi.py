"""The best derivation, found again from a chart of maxima, so that the chart needs no back-pointers."""

import math
from typing import Any

import numpy as np

from ...base.arrays import Ints
from ...base.jit import inner_kernel
from ...base.simd import LANES
from .layout import (
    BOTTOMS,
    FEATURE_BACK,
    FEATURES,
    LABEL,
    PAIRS,
    PARENT_BACK,
    UNARY_BACK,
    Batch,
    Program,
    Workspace,
)
from .rows import child, row_of
from .walk import feature_layout, tile_at


@inner_kernel
def _best_bottom(
    program: Program, stages: Ints, space: Workspace, span: Any, feature: int
) -> tuple[int, int]:
    """The bottom state and the label that give a span's feature its value."""
    width, lane = span
    stage, ints, floats = stages[min(width, 3) - 1], program.ints, program.floats
    bottom = space.bottom[tile_at(space.row, width, lane, stages[0, BOTTOMS, 0], stage[BOTTOMS, 0]) :]
    best, label, largest = 0, 0, -1.0
    first, end, tops, shares = row_of(program, stage[FEATURE_BACK], feature)
    for top in range(first, end):
        begin, stop, states, weights = row_of(program, stage[UNARY_BACK], np.int64(ints[tops + top]))
        for entry in range(begin, stop):
            state = ints[states + entry]
            value = 1.0 * floats[shares + top] * floats[weights + entry] * bottom[state * LANES]
            if value > largest:
                best, label, largest = state, ints[stage[LABEL, 0] + entry], value
    return best, label


@inner_kernel
def _best_split(program: Program, stages: Ints, space: Workspace, batch: Batch, span: Any, state: int) -> Any:
    """The split and the two features that give a span's bottom state its value."""
    width, lane = span
    row, stage = space.row, stages[min(width, 3) - 1]
    strides = feature_layout(stages, row, batch.length)
    first, end, components, weights = row_of(program, stage[PARENT_BACK], state)
    best, largest = (1, 0, 0), -1.0
    for split in range(1, width):
        later = lane + split * batch.sentences
        power = space.exponent[row[split] + lane] + space.exponent[row[width - split] + later]
        scale = math.ldexp(1.0, int(power - space.exponent[row[width] + lane]))
        for entry in range(first, end):
            pair = stage[PAIRS, 0] + 4 * program.ints[components + entry]
            left, one = child(program, space, strides, pair, split, lane)
            right, other = child(program, space, strides, pair + 1, width - split, later)
            value = scale * program.floats[weights + entry] * one * other
            if min(left, right) >= 0 and value > largest:
                best, largest = (split, left, right), value
    return best


@inner_kernel
def best_derivation(
    program: Program, member: int, space: Workspace, batch: Batch, sentence: int, nodes: Ints
) -> int:
    """Write a parsed sentence's nodes, and return their number."""
    stages, size = program.stages[member], 2 * batch.length - 1
    # A node's place in preorder is known from its left sister's width. It holds its feature until it is reached.
    nodes[0, 0], nodes[0, 1], nodes[0, 2] = stages[min(batch.length, 3) - 1, FEATURES, 0], 0, batch.length
    for node in range(size):
        start, end = nodes[node, 1], nodes[node, 2]
        span = (end - start, start * batch.sentences + sentence)
        state, nodes[node, 0] = _best_bottom(program, stages, space, span, nodes[node, 0])
        if end - start > 1:
            split, left, right = _best_split(program, stages, space, batch, span, state)
            nodes[node + 1, 0], nodes[node + 1, 1], nodes[node + 1, 2] = left, start, start + split
            second = node + 2 * split
            nodes[second, 0], nodes[second, 1], nodes[second, 2] = right, start + split, end
    return size
