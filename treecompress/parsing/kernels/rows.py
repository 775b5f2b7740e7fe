"""Reading one span of a chart, for the passes that go down it span by span."""

from typing import Any

import numpy as np

from ...base.arrays import Ints
from ...base.jit import inner_kernel
from ...base.simd import at
from .layout import Program, Workspace


@inner_kernel
def row_of(program: Program, matrix: Ints, row: int) -> Any:
    """A row's first entry and its end, and the places of entry 0's column and weight in the pools.

    A matrix that is kept row by row is its size, its indptr and its indices.
    """
    ints, place = program.ints, matrix[0]
    return at(ints, place + 1 + row), at(ints, place + 2 + row), place + 2 + at(ints, place), matrix[1]


@inner_kernel
def child(program: Program, space: Workspace, strides: Any, side: int, width: int, lane: int) -> Any:
    """A child's feature and its value, which is 0 if it has none. ``side`` is the place of the word's feature."""
    word_stride, wide_stride, wide_base = strides
    feature = np.int64(at(program.ints, side + 2 * (width > 1)))
    first = wide_base + feature * wide_stride + at(space.row, width) if width > 1 else feature * word_stride
    return feature, at(space.features, first + lane) if feature >= 0 else 0.0
