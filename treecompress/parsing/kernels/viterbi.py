"""The best derivation, found again from a chart of maxima, so that the chart needs no back-pointers."""

import math
from typing import Any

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
from .walk import feature_layout, tile_at


@inner_kernel
def _row(program: Program, matrix: Ints, row: int) -> Any:
    """A row's columns and weights, and its first entry's number. A matrix is its size, indptr and indices."""
    ints, place = program.ints, matrix[0]
    first, last, indices = ints[place + 1 + row], ints[place + 2 + row], place + 2 + ints[place]
    return ints[indices + first : indices + last], program.floats[matrix[1] + first : matrix[1] + last], first


@inner_kernel
def _best_bottom(
    program: Program, stages: Ints, space: Workspace, span: Any, feature: int
) -> tuple[int, int]:
    """The bottom state and the label that give a span's feature its value."""
    width, lane = span
    stage = stages[min(width, 3) - 1]
    bottom = space.bottom[tile_at(space.row, width, lane, stages[0, BOTTOMS, 0], stage[BOTTOMS, 0]) :]
    best, label, largest = 0, 0, -1.0
    tops, shares, _ = _row(program, stage[FEATURE_BACK], feature)
    for top in range(len(tops)):
        states, weights, first = _row(program, stage[UNARY_BACK], tops[top])
        for entry in range(len(states)):
            value = 1.0 * shares[top] * weights[entry] * bottom[states[entry] * LANES]
            if value > largest:
                best, label, largest = states[entry], program.ints[stage[LABEL, 0] + first + entry], value
    return best, label


@inner_kernel
def _best_split(program: Program, stages: Ints, space: Workspace, batch: Batch, span: Any, state: int) -> Any:
    """The split and the two features that give a span's bottom state its value."""
    width, lane = span
    row, stage = space.row, stages[min(width, 3) - 1]
    word_stride, wide_stride, wide_base = feature_layout(stages, row, batch.length)
    components, weights, _ = _row(program, stage[PARENT_BACK], state)
    best, largest = (1, 0, 0), -1.0
    for split in range(1, width):
        left_lane, right_lane = row[split] + lane, row[width - split] + lane + split * batch.sentences
        power = space.exponent[left_lane] + space.exponent[right_lane] - space.exponent[row[width] + lane]
        scale = math.ldexp(1.0, int(power))
        left_wide, right_wide = split > 1, split < width - 1
        left_stride, left_base = (wide_stride, wide_base) if left_wide else (word_stride, 0)
        right_stride, right_base = (wide_stride, wide_base) if right_wide else (word_stride, 0)
        for entry in range(len(components)):
            pair = stage[PAIRS, 0] + 4 * components[entry]
            left, right = (
                int(program.ints[pair + 2 * left_wide]),
                int(program.ints[pair + 1 + 2 * right_wide]),
            )
            if left >= 0 and right >= 0:
                value = scale * weights[entry] * space.features[left_base + left * left_stride + left_lane]
                value *= space.features[right_base + right * right_stride + right_lane]
                if value > largest:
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
