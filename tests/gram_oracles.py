"""Inside vectors of every tree and outside vectors of every context, for automata with finitely many."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from tests.oracles import full_tensor, random_model
from treecompress.models.storage import CPFactors, DenseTensor, SparseRules

LEVEL = np.array([0, 0, 1, 1, 2])
HEIGHT = 2


def finite_model(seed, storage, signed=True, members=1):
    """Five states on three levels, and children below their parents: no tree is higher than HEIGHT."""
    model = random_model(seed, storage, members, words=2, states=5, signed=signed, scale=30)
    return replace(model, members=tuple(map(_without_recursion, model.members)))


def _without_recursion(automaton):
    transitions, below = automaton.transitions, LEVEL[:, None] > LEVEL
    tensor = full_tensor(automaton) * below[:, :, None] * below[:, None, :]
    if isinstance(transitions, CPFactors):
        above = LEVEL[:, None] > np.array([0, 0, 1, 1])
        factors = transitions.parent * above, transitions.left * ~above, transitions.right * ~above
        transitions = CPFactors(*map(csr_array, factors))
    elif isinstance(transitions, DenseTensor):
        transitions = DenseTensor(tensor)
    else:
        transitions = SparseRules(5, *np.nonzero(tensor), tensor[np.nonzero(tensor)])
    unary = automaton.unary
    if unary:
        weight = unary.weight * (LEVEL[unary.parent] >= LEVEL[unary.child])
        unary = replace(unary, weight=weight, best=weight)
    return replace(automaton, transitions=transitions, unary=unary)


def trees_up_to(height):
    lower = trees_up_to(height - 1) if height else []
    return [0, 1, *((left, right) for left in lower for right in lower)]


def hankel_factors(automaton, gamma=1.0, group=None):
    """Rows: each tree's bottom vector, and each context's outside of the top. With groups, labelled ones."""
    tensor, closure, unary = gamma * full_tensor(automaton), automaton.closure.toarray(), automaton.unary
    masks = [np.ones(5)] if group is None else [group == value for value in set(group)]
    chains = [closure]
    if group is not None and unary:
        steps = (unary.parent, unary.child)
        chains = [
            csr_array((unary.weight * (unary.label == label), steps), (5, 5)).toarray()
            for label in set(unary.label)
        ]

    def labelled(vectors):
        rows = np.concatenate([vectors.reshape(-1, 5) * mask for mask in masks])
        return rows[rows.any(axis=1)]

    def through(vectors, matrices):
        return labelled(np.concatenate([vectors @ matrix for matrix in matrices]))

    bottoms = words = labelled(automaton.lexicon.vectors(np.arange(2)))
    for _ in range(HEIGHT):
        tops = through(bottoms, [chain.T for chain in chains])
        bottoms = np.concatenate([words, labelled(np.einsum("abc,ib,jc->ija", tensor, tops, tops))])
    # The last tops are all that can be a sibling, which is below the root.
    outsides = roots = labelled(automaton.root)
    for _ in range(HEIGHT):
        parents = through(outsides, chains)
        sides = [np.einsum(f"abc,ia,j{side}", tensor, parents, tops) for side in ("c->ijb", "b->ijc")]
        outsides = np.concatenate([roots, *map(labelled, sides)])
    return bottoms, outsides
