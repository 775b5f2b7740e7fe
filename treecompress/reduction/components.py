"""The kernels of non-negative CP: EM over the non-zero counts, and the cost of merging two components.

The three factors are one matrix in compressed rows: a row for each (mode, state), a column for each
component, and the number of times that the component is expected to produce that state.
"""

import math
from typing import NamedTuple

import numpy as np

from ..base.arrays import Floats, Ints
from ..base.jit import inner_kernel, kernel


class Factors(NamedTuple):
    indptr: Ints
    component: Ints
    uses: Floats
    rank: int


@inner_kernel
def _mixing(one: float, other: float) -> float:
    """The entropy of choosing between two counts, times their sum."""
    both = one + other
    return (
        one * math.log(both / one) + other * math.log(both / other) if one > 1e-30 and other > 1e-30 else 0.0
    )


@kernel
def _totals(factors: Factors) -> Floats:
    totals = np.full(factors.rank, 1e-300)
    for entry in range(len(factors.uses)):
        totals[factors.component[entry]] += factors.uses[entry] / 3
    return totals


@kernel
def improve(factors: Factors, rows: Ints, counts: Floats, steps: int, overlap: Floats) -> float:
    """Take EM steps in place, and return the Kullback-Leibler divergence before the last.

    ``rows`` has each rule's three rows, sorted by children. Unless ``overlap`` is empty, the last step adds to
    it the entropy of the choice between each two components.
    """
    indptr, component, rank, states = (
        factors.indptr,
        factors.component,
        factors.rank,
        (len(factors.indptr) - 1) // 3,
    )
    entry_of = np.full((2 * states, rank), -1, np.int32)
    for row in range(2 * states):
        for entry in range(indptr[row], indptr[row + 1]):
            entry_of[row, component[entry]] = entry
    live, entries = np.empty(rank, np.uint32), np.empty((3, rank), np.uint32)
    children, share, holders = np.empty(rank), np.empty(rank), np.empty(rank, np.uint32)
    divergence = 0.0
    for step in range(steps):
        old, scale = factors.uses.copy(), _totals(factors) ** -2.0
        factors.uses[:] = 0
        divergence, alive, last = 0.0, 0, step == steps - 1
        for rule in range(len(counts)):
            parent, left, right = rows[rule, 0], rows[rule, 1], rows[rule, 2]
            if rule == 0 or left != rows[rule - 1, 1] or right != rows[rule - 1, 2]:
                alive = 0
                for entry in range(indptr[right], indptr[right + 1]):
                    which = np.uint32(component[entry])
                    if entry_of[left, which] >= 0:
                        live[alive], entries[1, alive], entries[2, alive] = (
                            which,
                            entry_of[left, which],
                            entry,
                        )
                        children[alive] = old[entries[1, alive]] * old[entry] * scale[which]
                        alive += 1
            fitted, held = 1e-300, 0
            for index in range(alive):
                entry = entry_of[parent, live[index]]
                if entry >= 0:
                    holders[held], entries[0, held] = index, entry
                    share[held] = old[entries[0, held]] * children[index]
                    fitted += share[held]
                    held += 1
            ratio = counts[rule] / fitted
            for index in range(held):
                share[index] *= ratio
                factors.uses[entries[0, index]] += share[index]
                factors.uses[entries[1, holders[index]]] += share[index]
                factors.uses[entries[2, holders[index]]] += share[index]
            if last:
                divergence += counts[rule] * math.log(min(ratio, 1e8))
                for index in range(held if len(overlap) else 0):
                    for other in range(index if share[index] > 1e-3 * counts[rule] else 0):
                        if share[other] > 1e-3 * counts[rule]:
                            overlap[live[holders[other]], live[holders[index]]] += _mixing(
                                share[index], share[other]
                            )
    return divergence


@kernel
def merge_losses(factors: Factors, losses: Floats) -> None:
    """Turn the overlaps into what each merge adds to EM's bound on the divergence.

    Only the upper triangle is used; the rest becomes infinite.
    """
    totals, indptr, component = _totals(factors), factors.indptr, factors.component
    for one in range(factors.rank):
        losses[one, : one + 1] = np.inf
        for other in range(one + 1, factors.rank):
            losses[one, other] += 2 * _mixing(totals[one], totals[other])
    for row in range(len(indptr) - 1):
        for one in range(indptr[row], indptr[row + 1]):
            for other in range(one + 1, indptr[row + 1]):
                losses[component[one], component[other]] -= _mixing(factors.uses[one], factors.uses[other])
