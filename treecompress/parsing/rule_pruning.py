"""Coarse-to-fine parsing of latent grammars. The coarse grammar is the first member's projection onto its symbols."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..base.arrays import Floats, Ints, Sparse
from ..base.errors import DivergenceError
from ..models.automaton import Automaton, Lexicon, Readout, UnaryLayer
from ..models.expectations import expectations
from ..models.groups import is_latent, symbol_labels, symbols
from ..models.storage import SparseRules
from .kernels import edges
from .kernels.edges import Blocks, Graph, refine_batch
from .kernels.layout import Words
from .program import Compiled
from .pruning import Pruner, whole_vectors
from .workspace import table

MOST_SUBSTATES = 128
#: By default a model is pruned if its rules are this many times as many as the coarse grammar's.
WORTHWHILE = 8
_LARGE = 20_000  # rules; a smaller grammar is parsed faster whole
_LEAST_WEIGHT = 1e-14  # of a rule, relative to the largest: the rest are pruned too


def _entries(member: Automaton) -> tuple[Ints, Floats]:
    """Binary and unary rules as columns of parent, left, right and label; -1 where there is none."""
    rules, layer = member.transitions, member.layer
    assert isinstance(rules, SparseRules)
    binary = [rules.parent, rules.left, rules.right, np.full(len(rules.parent), -1)]
    unary = [layer.parent, layer.child, np.full(len(layer.parent), -1), layer.label]
    return np.hstack([binary, unary], dtype=int), np.concatenate([rules.weight, layer.weight])


def _project(member: Automaton, symbol: Ints) -> tuple[Automaton, Sparse]:
    """Average each symbol's states by their expected counts. The matrix does the same for a word's vector."""
    sums, size, (rules, weight) = expectations(member, tol=1e-4), symbol.max() + 1, _entries(member)
    parent, left, right, label = rules
    binary = right >= 0
    counts = weight * np.where(
        binary,
        sums.bottom_outside[parent] * sums.top_inside[left] * sums.top_inside[right],
        sums.top_outside[parent] * sums.bottom_inside[left],
    )
    bottoms, tops = (
        np.bincount(symbol, seen, size) + 1e-300 for seen in (sums.bottom_counts, sums.top_counts)
    )
    shape = (size, size, size + 1, label.max() + 2)
    keys = np.ravel_multi_index(
        (symbol[parent], symbol[left], np.where(binary, symbol[right] + 1, 0), label + 1), shape
    )
    keys, block = np.unique(keys, return_inverse=True)
    parent, left, right, label = np.unravel_index(keys, shape)
    binary = right > 0
    weight = np.bincount(block, counts) / np.where(binary, bottoms[parent], tops[parent])
    layer = UnaryLayer(parent[~binary], left[~binary], weight[~binary], weight[~binary], label[~binary] - 1)
    shares = csr_array((sums.bottom_outside / bottoms[symbol], (np.arange(member.states), symbol)))
    coarse = Automaton(
        np.bincount(symbol, member.root * sums.top_inside, size) / sums.mass,
        member.lexicon.project(shares),
        SparseRules(size, parent[binary], left[binary], right[binary] - 1, weight[binary]),
        Readout(symbol_labels(member, symbol)),
        layer,
    )
    return coarse, shares


class RulePruner(Pruner):
    room = (1 << 16, 1 << 23)  # edges
    negligible = 1e-4

    def __init__(self, compiled: Compiled, groups: list[Ints], coarse: Automaton, shares: Sparse) -> None:
        super().__init__(compiled, coarse, np.arange(coarse.states))
        grammars = [coarse, *compiled.model.members]
        self._shares, self._states = shares, max(grammar.states for grammar in grammars)
        self.blocks = self._blocks(grammars, [np.arange(coarse.states), *groups])

    @classmethod
    def of(cls, compiled: Compiled, always: bool) -> "RulePruner | None":
        """None if the model cannot be pruned, or if it is not worth it and not ``always`` wanted."""
        model = compiled.model
        if not (always or (model.parameters > _LARGE and is_latent(model.members[0], model.labels))):
            return None
        groups = [symbols(member, model.labels) for member in model.members]
        names = {tuple(symbol_labels(member, group)) for member, group in zip(model.members, groups)}
        if len(names) > 1 or max(np.bincount(group).max() for group in groups) > MOST_SUBSTATES:
            return None
        try:
            coarse, shares = _project(model.members[0], groups[0])
        except DivergenceError:
            return None
        return (
            cls(compiled, groups, coarse, shares)
            if always or model.parameters > WORTHWHILE * coarse.parameters
            else None
        )

    def _blocks(self, grammars: list[Automaton], groups: list[Ints]) -> Blocks:
        size = grammars[0].states
        sizes = np.array([np.bincount(group) for group in groups])
        width = whole_vectors(sizes.max())
        shape = (size, size + 1, size, len(self.compiled.model.labels) + 1)  # left, right, parent, label

        def block_keys(rules: Ints, group: Ints) -> Ints:
            parent, left, right = np.append(group, size)[rules[:3]]
            return np.ravel_multi_index((left, right, parent, rules[3] + 1), shape)

        keys = np.unique(block_keys(_entries(grammars[0])[0], groups[0]))
        left, right, parent, label = np.unravel_index(keys, shape)
        states, roots = (
            np.zeros((len(grammars), size, width), int),
            np.zeros((len(grammars), size, width), np.float32),
        )
        first_row, children, vectors, before = [], [], [], 0
        for index, (grammar, group) in enumerate(zip(grammars, groups)):
            order, substate = np.argsort(group, kind="stable"), np.zeros(grammar.states + 1, int)
            substate[order] = (
                np.arange(grammar.states) - (np.cumsum(sizes[index]) - sizes[index])[group[order]]
            )
            states[index, group, substate[:-1]], roots[index, group, substate[:-1]] = (
                np.arange(grammar.states),
                grammar.root,
            )
            rules, weight = _entries(grammar)
            own = block_keys(rules, group)
            block = np.minimum(np.searchsorted(keys, own), len(keys) - 1)
            kept = (keys[block] == own) & (weight > _LEAST_WEIGHT * weight.max())
            above, one, other = substate[rules[:3, kept]]
            rows, row = np.unique((block[kept] * width + one) * width + other, return_inverse=True)
            vectors.append(
                np.bincount(row * width + above, weight[kept], len(rows) * width).astype(np.float32)
            )
            children.append(np.stack([rows // width % width, rows % width], 1).astype(np.uint8))
            first_row.append(before + np.searchsorted(rows // width**2, np.arange(len(keys) + 1)))
            before += len(rows)
        return Blocks(
            np.stack([parent, left, right], 1).astype(np.int32),
            np.searchsorted(left * (size + 1) + right, np.arange(size * (size + 1) + 1)).astype(np.int32),
            *self.shown(np.maximum(label - 1, 0)),
            *self.coarse_brackets,
            sizes,
            states,
            roots,
            np.array(first_row),
            np.concatenate(children),
            np.concatenate(vectors).reshape(-1, width),
            np.array(edges.THRESHOLDS),
        )

    def lexicons(self, members: list[Lexicon]) -> tuple[Lexicon, list[Lexicon]]:
        coarse = members[0].project(self._shares)
        return coarse, [coarse, *members]

    def refine(self, room: int, length: int, words: Words, *arguments: Any) -> bool:
        symbols, width = self.blocks.roots.shape[1:]
        items = room // 4 + 2 * symbols
        graph = Graph(
            table("spans", int, length * (length + 1) // 2 + 1, edges.COLUMNS),
            table("symbol", np.int32, items),
            table("inside", np.float32, items, width),
            table("outside", np.float32, items, width),
            table("edges", np.int32, room, 6),
            table("value", np.float32, room, width),
            table("scale", np.float32, room),
            np.empty((2, symbols), np.int32),
            np.empty(self._states),
        )
        return bool(refine_batch(self.blocks, words, graph, *arguments))
