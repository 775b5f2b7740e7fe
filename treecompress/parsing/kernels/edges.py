"""The fine passes of coarse-to-fine parsing, over the edges that the coarse chart leaves.

An *item* is a symbol over a span, with a vector over the symbol's substates; item 0 stands for no child. An
*edge* builds an item from two others by a block of rules, or from one by a block of the unary layer. The
first grammar is the coarse one itself. It and the next one drop the edges that they find unlikely.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...base.arrays import Floats, Ints
from ...base.jit import inner_kernel, lean_kernel
from ...base.simd import LANES, NO_DENORMALS, at, fma, load, maximum, splat, store, swap_float_mode, total
from .layout import NO_WEIGHT, Batch, Results, Words, Workspace
from .mbr import Decoder, DecoderSpace, best_trees, clear_posteriors
from .walk import add_word, tile_at

#: The least posterior of a symbol in the coarse chart, of an edge there, and of an edge in the first member.
THRESHOLDS = (2e-4, 3e-5, 1e-4)
_NEGLIGIBLE = 1e-6  # an edge with a smaller posterior hands no outside weight on
# Columns of ``Graph.spans``. Each range ends where the next column, or the next span, begins.
BOTTOMS, TOPS, BINARY, UNARY, START, WIDTH, EXPONENT, COLUMNS = range(8)


class Blocks(NamedTuple):
    """The rules of all grammars by block. A row is a pair of child substates, with a vector over the parent's."""

    symbols: Ints  # (blocks, 3): parent, left and right; right is the number of symbols in the unary layer
    first_block: Ints  # (symbols * (symbols + 1) + 1,) for each left and right symbol
    shown_indptr: Ints  # (2 * blocks + 1,) the brackets of a unary block over one word, and over several
    shown: Ints
    symbol_of_bracket: Ints  # of the coarse chart
    coarse_phrases: int
    sizes: Ints  # (grammars, symbols)
    states: Ints  # (grammars, symbols, width)
    roots: Floats  # (grammars, symbols, width)
    first_row: Ints  # (grammars, blocks + 1)
    children: Ints  # (rows, 2) substates
    rules: Floats  # (rows, width)
    thresholds: Floats


class Graph(NamedTuple):
    spans: Ints  # (spans + 1, COLUMNS), by width and then by start
    symbol: Ints  # (items,)
    inside: Floats  # (items, width)
    outside: Floats
    edges: Ints  # (edges, 6): block; parent, left and right item; left and right span
    value: Floats  # (edges, width) an edge's term in its parent's vector, before scaling
    scale: Floats  # (edges,) what the term is multiplied by; after the outside pass, the edge's posterior
    item_of: Ints  # (2, symbols) scratch
    word: Floats  # (states,) scratch


@inner_kernel
def _add_edges(blocks: Blocks, graph: Graph, pair: int, children: Any, layer: int, counts: Any) -> Any:
    """Add an edge for each block over a pair of symbols whose parent is alive. Counts are of items and edges."""
    items, edges = counts
    for block in range(at(blocks.first_block, pair), at(blocks.first_block, pair + 1)):
        symbol = np.uint32(at(blocks.symbols, 3 * block))
        if graph.item_of[layer, symbol] == 0:
            graph.item_of[layer, symbol], graph.symbol[items] = items, symbol
            items += 1
        if graph.item_of[layer, symbol] > 0 and edges < len(graph.edges):
            edge = graph.edges[edges]
            edge[0], edge[1] = block, graph.item_of[layer, symbol]
            edge[2], edge[3], edge[4], edge[5] = children
            edges += 1
    return items, edges


@inner_kernel
def _build(blocks: Blocks, graph: Graph, coarse: Workspace, batch: Batch, sentence: int) -> bool:
    """Join the symbols that are likely in the coarse chart. False if the graph has too little room."""
    length, symbols, spans = batch.length, blocks.sizes.shape[1], graph.spans
    span, items, edges, brackets = 0, 1, 0, len(blocks.symbol_of_bracket)
    for width in range(1, length + 1):
        for start in range(length - width + 1):
            if items + 2 * symbols > len(graph.symbol):
                return False
            here, alive = spans[span], False
            here[BOTTOMS], here[BINARY], here[START], here[WIDTH] = items, edges, start, width
            for symbol in range(2 * symbols):
                graph.item_of[symbol % 2, symbol // 2] = -1  # 0 for alive, and more once it has an item
            first = tile_at(
                coarse.row, width, start * batch.sentences + sentence, brackets, blocks.coarse_phrases
            )
            for bracket in range(brackets if width == 1 else blocks.coarse_phrases):
                if at(coarse.posterior, first + bracket * LANES) > blocks.thresholds[0]:
                    symbol, alive = blocks.symbol_of_bracket[bracket], True
                    graph.item_of[0, symbol] = graph.item_of[1, symbol] = 0
                    if bracket >= blocks.coarse_phrases:
                        graph.symbol[items] = symbol
                        items += 1
            for split in range(1, width if alive else 0):
                left_span = (split - 1) * length - (split - 1) * (split - 2) // 2 + start
                rest = width - split
                right_span = (rest - 1) * length - (rest - 1) * (rest - 2) // 2 + start + split
                for left in range(spans[left_span, TOPS], spans[left_span + 1, BOTTOMS]):
                    for right in range(spans[right_span, TOPS], spans[right_span + 1, BOTTOMS]):
                        pair = at(graph.symbol, left) * (symbols + 1) + at(graph.symbol, right)
                        items, edges = _add_edges(
                            blocks, graph, pair, (left, right, left_span, right_span), 0, (items, edges)
                        )
            here[TOPS], here[UNARY] = items, edges
            for child in range(here[BOTTOMS], here[TOPS]):
                pair = at(graph.symbol, child) * (symbols + 1) + symbols
                items, edges = _add_edges(
                    blocks, graph, pair, (child, np.int64(0), span, span), 1, (items, edges)
                )
            span += 1
    spans[span, BOTTOMS], spans[span, BINARY] = items, edges
    return edges < len(graph.edges)


@inner_kernel
def _apply(blocks: Blocks, grammar: int, graph: Graph, edge: int) -> None:
    """Add an edge's term to its parent."""
    width, inside, children = blocks.rules.shape[1], graph.inside, blocks.children
    block, parent = at(graph.edges, 6 * edge), at(graph.edges, 6 * edge + 1) * width
    left, right = at(graph.edges, 6 * edge + 2) * width, at(graph.edges, 6 * edge + 3) * width
    first, last = blocks.first_row[grammar, block], blocks.first_row[grammar, block + 1]
    for lane in range(0, blocks.sizes[grammar, blocks.symbols[block, 0]], LANES):
        even = odd = splat(inside, 0)
        for row in range(first, last):
            both = at(inside, left + at(children, 2 * row)) * at(inside, right + at(children, 2 * row + 1))
            even, odd = odd, fma(splat(inside, both), load(blocks.rules, row * width + lane), even)
        store(graph.value, edge * width + lane, even + odd)
        store(
            inside,
            parent + lane,
            fma(even + odd, splat(inside, graph.scale[edge]), load(inside, parent + lane)),
        )


@inner_kernel
def _inside(blocks: Blocks, words: Words, grammar: int, graph: Graph, tokens: Ints, count: int) -> float:
    """Fill the items of ``count`` spans, and return the sentence's weight, scaled as the last span is."""
    width, spans, inside = blocks.rules.shape[1], graph.spans, graph.inside
    for place in range(0, spans[count, BOTTOMS] * width, LANES):
        store(inside, place, splat(inside, 0))
        store(graph.outside, place, splat(inside, 0))
    inside[0, 0] = 1
    for span in range(count):
        here, largest = spans[span], NO_WEIGHT
        if here[WIDTH] == 1:
            largest = add_word(words, grammar * words.size + tokens[span], graph.word, len(graph.word))
            for item in range(here[BOTTOMS], here[TOPS]):
                for state in range(blocks.sizes[grammar, graph.symbol[item]]):
                    inside[item, state] = graph.word[blocks.states[grammar, graph.symbol[item], state]]
        for edge in range(here[BINARY], here[UNARY]):
            largest = max(
                largest, spans[graph.edges[edge, 4], EXPONENT] + spans[graph.edges[edge, 5], EXPONENT]
            )
        for edge in range(here[BINARY], here[UNARY]):
            below = largest - spans[graph.edges[edge, 4], EXPONENT] - spans[graph.edges[edge, 5], EXPONENT]
            graph.scale[edge] = 1 / (1 << below) if below < 62 else math.ldexp(1.0, -below)
            _apply(blocks, grammar, graph, edge)
        size = splat(inside, 0)
        for place in range(here[BOTTOMS] * width, here[TOPS] * width, LANES):
            size = maximum(load(inside, place), size)
        here[EXPONENT], shrink = NO_WEIGHT, 0.0
        if total(size) > 1e-36:
            power = math.frexp(np.float64(total(size)))[1]
            here[EXPONENT], shrink = largest + power, math.ldexp(1.0, -power)
        for place in range(here[BOTTOMS] * width, here[TOPS] * width, LANES):
            store(inside, place, load(inside, place) * splat(inside, shrink))
        for edge in range(here[BINARY], here[UNARY]):
            graph.scale[edge] *= shrink
        for edge in range(here[UNARY], spans[span + 1, BINARY]):
            graph.scale[edge] = 1
            _apply(blocks, grammar, graph, edge)
    weight = 0.0
    for item in range(spans[count - 1, TOPS], spans[count, BOTTOMS]):
        for state in range(width):
            weight += blocks.roots[grammar, graph.symbol[item], state] * inside[item, state]
    return weight


@inner_kernel
def _outside(blocks: Blocks, grammar: int, graph: Graph, count: int, weight: float) -> None:
    width, spans, inside, outside = blocks.rules.shape[1], graph.spans, graph.inside, graph.outside
    for item in range(spans[count - 1, TOPS], spans[count, BOTTOMS]):
        for state in range(width):
            outside[item, state] = blocks.roots[grammar, graph.symbol[item], state] / weight
    for edge in range(spans[count, BINARY] - 1, -1, -1):
        block, parent = at(graph.edges, 6 * edge), at(graph.edges, 6 * edge + 1) * width
        size, scale, both = (
            blocks.sizes[grammar, blocks.symbols[block, 0]],
            graph.scale[edge],
            splat(inside, 0),
        )
        for lane in range(0, size, LANES):
            both = fma(load(graph.value, edge * width + lane), load(outside, parent + lane), both)
        graph.scale[edge] = total(both) * scale
        if graph.scale[edge] < _NEGLIGIBLE:
            continue
        left, right = np.uint32(graph.edges[edge, 2]), np.uint32(graph.edges[edge, 3])
        for row in range(blocks.first_row[grammar, block], blocks.first_row[grammar, block + 1]):
            both = splat(inside, 0)
            for lane in range(0, size, LANES):
                both = fma(load(blocks.rules, row * width + lane), load(outside, parent + lane), both)
            share, one, other = (
                total(both) * scale,
                at(blocks.children, 2 * row),
                at(blocks.children, 2 * row + 1),
            )
            outside[left, one] += share * inside[right, other]
            outside[right, other] += share * inside[left, one]


@inner_kernel
def _keep_likely(graph: Graph, count: int, least: float) -> None:
    kept, spans = 0, graph.spans
    for span in range(count):
        bounds = spans[span, BINARY], spans[span, UNARY], spans[span + 1, BINARY]
        for layer in range(2):
            spans[span, BINARY + layer] = kept
            for edge in range(bounds[layer], bounds[layer + 1]):
                if graph.scale[edge] > least:
                    for column in range(6):
                        graph.edges[kept, column] = graph.edges[edge, column]
                    kept += 1
    spans[count, BINARY] = kept


@inner_kernel
def _add_posteriors(
    blocks: Blocks, graph: Graph, decoder: Decoder, fine: Workspace, batch: Batch, sentence: int
) -> None:
    spans = graph.spans
    for span in range(batch.length * (batch.length + 1) // 2):
        width, lane = spans[span, WIDTH], spans[span, START] * batch.sentences + sentence
        first = tile_at(fine.row, width, lane, decoder.size, decoder.phrases)
        for edge in range(spans[span, UNARY], spans[span + 1, BINARY]):
            chain = 2 * graph.edges[edge, 0] + (width > 1)
            for entry in range(blocks.shown_indptr[chain], blocks.shown_indptr[chain + 1]):
                fine.posterior[first + blocks.shown[entry] * LANES] += graph.scale[edge]


@lean_kernel
def refine_batch(
    blocks: Blocks,
    words: Words,
    graph: Graph,
    spaces: Any,
    batch: Batch,
    decoder: Decoder,
    scratch: DecoderSpace,
    results: Results,
) -> bool:
    """Parse a batch whose coarse chart is in the first of two workspaces. False if the graph has too little room."""
    coarse, fine = spaces
    count, mode = batch.length * (batch.length + 1) // 2, swap_float_mode(NO_DENORMALS)
    clear_posteriors(decoder, fine, batch)
    for sentence in range(batch.sentences):
        if not _build(blocks, graph, coarse, batch, sentence):
            swap_float_mode(mode)
            return False
        for grammar in range(len(blocks.sizes)):
            weight = _inside(blocks, words, grammar, graph, batch.words[sentence * batch.length :], count)
            if not weight > 1e-30:
                break
            _outside(blocks, grammar, graph, count, weight)
            if grammar:
                results.weight[sentence, grammar - 1] = weight
                results.exponent[sentence, grammar - 1] = graph.spans[count - 1, EXPONENT]
                _add_posteriors(blocks, graph, decoder, fine, batch, sentence)
            if grammar < 2:
                _keep_likely(graph, count, blocks.thresholds[grammar + 1])
    best_trees(decoder, fine, scratch, batch, results.nodes, results.node_count)
    swap_float_mode(mode)
    return True
