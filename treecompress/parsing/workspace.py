"""Memory for charts, and the batches that fill it."""

import math
import threading
from itertools import groupby

import numpy as np

from ..base.arrays import Floats, Ints
from ..base.errors import LimitError
from ..base.simd import LANES
from .kernels import layout
from .kernels.layout import Program, Workspace
from .kernels.mbr import DecoderSpace
from .kernels.walk import RUN_VECTORS

MAX_CHART_BYTES = 6 << 30
_KEPT_BYTES = 64 << 20
#: Words in a batch. More waste fewer lanes, and fewer keep the chart in cache.
BATCH_WORDS = 128
#: A hasty outside pass stops at a component whose posterior at a span is below this.
NEGLIGIBLE = 5e-4
#: It needs all the components' inside values, if they fit. So that this depends on a sentence and not on its
#: company, one that is longer than ``LONG`` must be parsed alone.
_MOST_VALUES, LONG = 1 << 27, 128

_threads = threading.local()


def buffer(name: str, size: int, dtype: np.dtype | type) -> Floats:
    """This thread's array of that name, aligned to a cache line."""
    key = f"{name} {np.dtype(dtype).char}"
    kept = _threads.__dict__.get(key)
    if kept is None or len(kept) < size:
        spare = np.zeros(size + 2 * LANES, dtype)
        kept = spare[-spare.ctypes.data % 64 // spare.itemsize :][: size + LANES]
        if kept.nbytes <= _KEPT_BYTES:
            _threads.__dict__[key] = kept
    return kept


def plan_batches(lengths: Ints, words: int) -> Ints:
    """Rows of (first sentence, first token, length, sentences), for sentences that are sorted by length."""
    rows, sentence, token = [], 0, 0
    for length, group in groupby(lengths.tolist()):
        left, size = len(list(group)), max(1, round(words / length))
        while left:
            count = min(left, size)
            rows.append((sentence, token, length, count))
            sentence, token, left = sentence + count, token + count * length, left - count
    return np.array(rows)


def workspace(
    program: Program, batches: Ints, outside: bool, negligible: float
) -> tuple[Workspace, DecoderSpace]:
    """Room for the largest of the batches, with or without an outside pass."""
    lengths, counts = batches[:, 2], batches[:, 3]
    length = int(lengths.max())
    word = int((lengths * counts).max()) + 2 * LANES
    wide = int((lengths * (lengths - 1) // 2 * counts + lengths * LANES).max()) + LANES
    sizes = program.stages[..., 0].max(axis=0)
    features = sizes[0, layout.FEATURES] * word + sizes[1, layout.FEATURES] * wide + 2 * LANES
    rows = max(
        sizes[:, [layout.BOTTOMS, layout.TOPS, layout.FEATURES, layout.ITEMS]].max(), program.brackets, word
    )
    components = sizes[:, layout.COMPONENTS].max()
    hasty = negligible > 0 and components * max(length, LONG) ** 2 // 2 <= _MOST_VALUES
    needs = {
        "exponent": 2 * word + wide,
        "shrink": word + wide,
        "bottom": sizes[0, layout.BOTTOMS] * word + sizes[1, layout.BOTTOMS] * wide,
        "features": features,
        "gradient": features * outside,
        "posterior": (program.brackets * word + program.phrases * wide) * outside,
        "split_scale": word * length,
        "components": max(RUN_VECTORS, components) * LANES,
        "values": components * wide * hasty,
        "tiles": 4 * rows * LANES,
    }
    needed = sum(needs.values()) * program.floats.itemsize
    if needed > MAX_CHART_BYTES:
        raise LimitError(
            f"the chart of {length} words would take {math.ceil(needed / 2**30)} GB with this model, "
            f"and the limit is {MAX_CHART_BYTES >> 30} GB"
        )
    floats = {name: buffer(name, int(size), program.floats.dtype) for name, size in needs.items()}
    # Spare lanes read past their row and multiply by 0, which would not clear an earlier model's overflow.
    floats["features"][:features] = 0
    scratch = decoder_space(word + wide, length, program.floats.dtype)
    floats["tiles"] = floats["tiles"][: needs["tiles"]].reshape(4, -1)
    vector = np.empty(sizes[0, layout.BOTTOMS])
    return Workspace(
        row=np.empty(length + 2, int), word=vector, negligible=negligible * hasty, **floats
    ), scratch


def decoder_space(lanes: int, length: int, dtype: np.dtype | type) -> DecoderSpace:
    return DecoderSpace(
        buffer("score", lanes, dtype), buffer("chain", lanes, int), np.empty((length + 1, 2), int)
    )
