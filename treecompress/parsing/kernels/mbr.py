"""Minimum-Bayes-risk decoding: the tree with the largest sum of (bracket posterior - threshold)."""

from typing import NamedTuple

import numpy as np

from ...base.arrays import Floats, Ints
from ...base.jit import inner_kernel
from ...base.simd import LANES, at, load, maximum, splat, store
from .layout import Batch, Workspace
from .walk import tile_at


class Decoder(NamedTuple):
    """The chains that a span may take. Chain ``b`` is bracket ``b`` alone, for every bracket."""

    size: int  # brackets: phrase labels, then tags
    phrases: int
    members: int
    threshold: float
    binary: bool  # the grammar has no helper nodes, so every node of the binary tree shows a label
    rooted: bool  # a root label goes above the tree, so the widest span need not show one
    indptr: Ints  # the longer chains, as lists of brackets
    brackets: Ints


class DecoderSpace(NamedTuple):
    score: Floats  # (lanes,) float32 or float64, as the chart
    chain: Ints  # (lanes,)
    stack: Ints  # (length, 2)


@inner_kernel
def _best_chain(decoder: Decoder, posterior: Floats, share: float) -> tuple[int, float]:
    """The best non-empty chain for one span, and its gain. A signed model's posteriors are clipped."""
    best, gain, above = -1, -1e30, 0
    for bracket in range(decoder.phrases):
        value = min(at(posterior, bracket * LANES) * share, 1.0) - decoder.threshold
        above += value > 0
        if value > gain:
            best, gain = bracket, value
    for chain in range(len(decoder.indptr) - 1 if above > 1 else 0):
        value = 0.0
        for entry in range(decoder.indptr[chain], decoder.indptr[chain + 1]):
            value += min(at(posterior, decoder.brackets[entry] * LANES) * share, 1.0) - decoder.threshold
        if value > gain:
            best, gain = decoder.size + chain, value
    return best, gain


@inner_kernel
def _score_spans(decoder: Decoder, space: Workspace, scratch: DecoderSpace, batch: Batch) -> None:
    """Choose each span's chain, and score the best subtree over it."""
    row, score, count, share = space.row, scratch.score, batch.sentences, 1 / decoder.members
    for width in range(1, batch.length + 1):
        forced = width > 1 and (decoder.binary or (width == batch.length and not decoder.rooted))
        for first in range(0, row[width + 1] - row[width], LANES):
            tile = tile_at(row, width, first, decoder.size, decoder.phrases)
            largest = splat(score, 0)
            for bracket in range(decoder.phrases):
                largest = maximum(load(space.posterior, tile + bracket * LANES), largest)
            store(score, row[width] + first, largest)
            for lane in range(LANES):
                span = row[width] + first + lane
                chain, gain = -1, 0.0
                if forced or score[span] * share > decoder.threshold:
                    chain, gain = _best_chain(decoder, space.posterior[tile + lane :], share)
                scratch.chain[span], score[span] = chain, gain
            best = splat(score, 0 if width == 1 else -1e30)
            for split in range(1, width):
                both = load(score, row[split] + first) + load(
                    score, row[width - split] + first + split * count
                )
                best = maximum(both, best)
            store(score, row[width] + first, load(score, row[width] + first) + best)


@inner_kernel
def _best_tree(
    decoder: Decoder, space: Workspace, scratch: DecoderSpace, batch: Batch, sentence: int, nodes: Ints
) -> int:
    """Write one sentence's nodes and return their number, or -1 if its posteriors are not finite."""
    row, score, stack, count = space.row, scratch.score, scratch.stack, batch.sentences
    stack[0, 0], stack[0, 1] = 0, batch.length
    depth, written = 1, 0
    while depth:
        depth -= 1
        start, end = stack[depth, 0], stack[depth, 1]
        width, lane = end - start, start * count + sentence
        if scratch.chain[row[width] + lane] >= 0:
            nodes[written, 0], nodes[written, 1], nodes[written, 2] = (
                scratch.chain[row[width] + lane],
                start,
                end,
            )
            written += 1
        best, largest = -1, -1e30
        if width == 1:
            first = tile_at(row, width, lane, decoder.size, 0)
            for tag in range(decoder.phrases, decoder.size):
                value = space.posterior[first + tag * LANES]
                if value - value != 0:
                    return -1
                if value > largest:
                    best, largest = tag, value
            nodes[written, 0], nodes[written, 1], nodes[written, 2] = best, start, end
            written += 1
        else:
            for split in range(1, width):
                value = score[row[split] + lane] + score[row[width - split] + lane + split * count]
                if value > largest:
                    best, largest = split, value
            stack[depth, 0], stack[depth, 1] = start + best, end
            stack[depth + 1, 0], stack[depth + 1, 1] = start, start + best
            depth += 2
        if best < 0:
            return -1
    return written


@inner_kernel
def clear_posteriors(decoder: Decoder, space: Workspace, batch: Batch) -> None:
    for place in range(
        0, tile_at(space.row, batch.length + 1, np.int64(0), decoder.size, decoder.phrases), LANES
    ):
        store(space.posterior, place, splat(space.posterior, 0))


@inner_kernel
def best_trees(
    decoder: Decoder, space: Workspace, scratch: DecoderSpace, batch: Batch, nodes: Ints, counts: Ints
) -> None:
    """Decode a batch whose posteriors are in the workspace."""
    _score_spans(decoder, space, scratch, batch)
    for sentence in range(batch.sentences):
        counts[sentence] = _best_tree(
            decoder, space, scratch, batch, sentence, nodes[3 * sentence * batch.length :]
        )
