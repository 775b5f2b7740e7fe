"""The kernel of EM for a CP model over trees whose labels are seen and whose states are hidden."""

from typing import NamedTuple

import numpy as np

from ..base.arrays import Floats, Ints
from ..base.jit import inner_kernel, kernel
from ..base.simd import at

_FLOOR = 1e-12  # added to every inside weight, so that a tree with a dropped rule still teaches the rest


class Rows(NamedTuple):
    indptr: Ints
    column: Ints
    weight: Floats


class Grammar(NamedTuple):
    """A node's vectors have a place for each state of its symbol."""

    rank: int
    symbol: Ints  # (states,)
    place: Ints  # (states,)
    states: Rows  # of each symbol
    factors: Rows  # a row for each (mode, state)
    unary: Rows  # a row for each label and pair of symbols; the columns are entries of the layer
    ends: Ints  # (entries, 2) top and bottom state
    mixture: Rows
    basis: Rows


@inner_kernel
def _features(grammar: Grammar, mode: int, symbol: int, vector: Floats, features: Floats) -> None:
    """A vector over a symbol's states, times one factor."""
    factors, first = grammar.factors, grammar.states.indptr[symbol]
    for component in range(grammar.rank):
        features[component] = 0
    for place in range(grammar.states.indptr[symbol + 1] - first):
        row = mode * len(grammar.symbol) + grammar.states.column[first + place]
        for entry in range(factors.indptr[row], factors.indptr[row + 1]):
            features[at(factors.column, entry)] += at(factors.weight, entry) * vector[place]


@inner_kernel
def _states(
    grammar: Grammar,
    mode: int,
    symbol: int,
    one: Floats,
    other: Floats,
    vector: Floats,
    own: Floats,
    counts: Floats,
) -> None:
    """One factor times the product of two feature vectors. Given the states' ``own`` weights, count its entries."""
    factors, first = grammar.factors, grammar.states.indptr[symbol]
    for place in range(grammar.states.indptr[symbol + 1] - first):
        row, total = mode * len(grammar.symbol) + grammar.states.column[first + place], 0.0
        for entry in range(factors.indptr[row], factors.indptr[row + 1]):
            component = at(factors.column, entry)
            term = at(factors.weight, entry) * one[component] * other[component]
            total += term
            if len(counts):
                counts[np.uint32(entry)] += term * own[place]
        vector[place] = total


@inner_kernel
def _divide(vector: Floats, by: Floats) -> None:
    """Make the two vectors' dot product 1."""
    total = 1e-300
    for place in range(len(vector)):
        total += vector[place] * by[place]
    for place in range(len(vector)):
        vector[place] /= total


@kernel
def expect(
    grammar: Grammar, first: Ints, nodes: Ints, width: int, counts: Floats, unary_counts: Floats
) -> None:
    """Nodes are (top symbol, bottom symbol, unary row, left child or the complement of a word), parents first."""
    most, mixture, basis, unary = np.diff(first).max(), grammar.mixture, grammar.basis, grammar.unary
    top, bottom, outside = np.zeros((most, width)), np.zeros((most, width)), np.zeros((most, width))
    features, above, below, ones = (
        np.empty((most, grammar.rank)),
        np.empty(grammar.rank),
        np.empty(width),
        np.ones(width),
    )
    again, none = np.empty(width), np.empty(0)
    for tree in range(len(first) - 1):
        size = first[tree + 1] - first[tree]
        for node in range(size - 1, -1, -1):
            upper, symbol, row, left = nodes[first[tree] + node]
            for place in range(width):
                top[node, place] = bottom[node, place] = outside[node, place] = 0
            if left < 0:
                for part in range(mixture.indptr[~left], mixture.indptr[~left + 1]):
                    for entry in range(
                        basis.indptr[mixture.column[part]], basis.indptr[mixture.column[part] + 1]
                    ):
                        if grammar.symbol[basis.column[entry]] == symbol:
                            bottom[node, grammar.place[basis.column[entry]]] += (
                                mixture.weight[part] * basis.weight[entry]
                            )
            else:
                for child in range(left, left + 2):
                    _features(
                        grammar, 1 + child - left, nodes[first[tree] + child, 0], top[child], features[child]
                    )
                _states(
                    grammar, np.int64(0), symbol, features[left], features[left + 1], bottom[node], none, none
                )
            for place in range(grammar.states.indptr[symbol + 1] - grammar.states.indptr[symbol]):
                bottom[node, place] += _FLOOR
            for entry in range(unary.indptr[row], unary.indptr[row + 1]):
                parent, child = grammar.ends[unary.column[entry]]
                top[node, grammar.place[parent]] += unary.weight[entry] * bottom[node, grammar.place[child]]
            for place in range(grammar.states.indptr[upper + 1] - grammar.states.indptr[upper]):
                top[node, place] += _FLOOR**2
            _divide(top[node], ones)
        for node in range(size):
            upper, symbol, row, left = nodes[first[tree] + node]
            if node == 0:
                for place in range(grammar.states.indptr[upper + 1] - grammar.states.indptr[upper]):
                    outside[0, place] = grammar.states.weight[grammar.states.indptr[upper] + place]
            below[:] = 0
            weight = 1e-300
            for entry in range(unary.indptr[row], unary.indptr[row + 1]):
                parent, child = grammar.ends[unary.column[entry]]
                share = unary.weight[entry] * (outside[node, grammar.place[parent]] + 1e-100)
                below[grammar.place[child]] += share
                weight += share * bottom[node, grammar.place[child]]
            for entry in range(unary.indptr[row], unary.indptr[row + 1]):
                parent, child = grammar.ends[unary.column[entry]]
                share = unary.weight[entry] * (outside[node, grammar.place[parent]] + 1e-100)
                unary_counts[unary.column[entry]] += share * bottom[node, grammar.place[child]] / weight
            if left >= 0:
                _divide(below, bottom[node])
                _states(
                    grammar, np.int64(0), symbol, features[left], features[left + 1], again, below, counts
                )
                _features(grammar, np.int64(0), symbol, below, above)
                for child in range(left, left + 2):
                    sister = features[2 * left + 1 - child]
                    _states(
                        grammar,
                        1 + child - left,
                        nodes[first[tree] + child, 0],
                        above,
                        sister,
                        outside[child],
                        top[child],
                        counts,
                    )
