"""Non-negative CP decomposition of the expected rule counts, under the Kullback-Leibler divergence.

The rank grows from 1. Each round splits every component at random, lets EM pull the halves apart, and merges
the pairs that matter least, whether or not they are sisters. Factor entries that are rarely used are dropped
all along. Component 0 keeps every state, so that no rule is ever out of EM's reach.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from ..base.arrays import Floats, Sparse
from ..base.memory import require_memory
from ..base.report import progress
from ..models.automaton import Automaton
from ..models.storage import CPFactors
from .components import Factors, improve, merge_losses
from .counts import Counts, is_largest
from .truncation import checked_rank

GROWTH = 1.4
SPLIT_STEPS = 10
ROUNDS = 4
NOISE = 1.0
SPARSITY = 0.01
POWER = 1.0
_NEAR_LOSSLESS = 0.02
_NO_OVERLAP = np.empty((0, 0), np.float32)


class KLFits:
    """Fits of any rank for one automaton. They share the rounds that lead up to them."""

    def __init__(self, source: Automaton, random_state: int) -> None:
        counts = Counts.of(source, "kl-cp")
        self.counts, self.random_state, self.notes = counts, random_state, dict[str, Any]()
        states, self._uses = counts.source.states, counts.binary.sum()
        self._marginal = np.concatenate([np.bincount(mode, counts.binary, states) for mode in counts.rules])
        rows = counts.rules.T + states * np.arange(3)
        matters = counts.binary >= 1e-7 * self._marginal[rows].min(axis=1)
        self._rows, self._counts = rows[matters].astype(np.uint32), counts.binary[matters]
        self._path = [csr_array(self._marginal[:, None])]

    @property
    def largest(self) -> int:
        """A component for each pair of children is exact."""
        return max(1, self.counts.source.transitions.factored.parent.shape[1])

    def near_lossless(self) -> int:
        """The first rank on the way that loses a small share of what the rules' states tell of one another."""
        information, step = self.divergence(self._path[0]), 0
        while (
            _rank_at(step) < self.largest
            and self.divergence(self._on_path(step)) > _NEAR_LOSSLESS * information
        ):
            step += 1
        return min(_rank_at(step), self.largest)

    def divergence(self, factors: Sparse) -> float:
        """In nats for each use of a binary rule."""
        return self._improve(factors.copy(), 1) / self._uses

    def truncate(self, rank: int) -> Automaton:
        rank, step = min(checked_rank(rank), self.largest), 0
        require_memory(
            4 * rank * (rank + self.counts.source.states), f"kl-cp at rank {rank:,}", "choose a lower one"
        )
        with progress(f"kl-cp, rank {rank}", ROUNDS + 1, " rounds") as advance:
            while _rank_at(step + 1) < rank:
                step += 1
            factors, best, lowest = self._on_path(step), None, math.inf
            advance(1)
            rng = np.random.default_rng([self.random_state, rank, 1])
            for _ in range(ROUNDS):
                factors = self._round(factors, rank, rng)
                divergence = self._improve(factors, SPLIT_STEPS)
                if divergence < lowest:
                    best, lowest = factors, divergence
                advance(1)
        self.last = lowest / self._uses
        return self._automaton(best, self._least(rank))

    def _on_path(self, step: int) -> Sparse:
        while len(self._path) <= step:
            rng = np.random.default_rng([self.random_state, len(self._path)])
            self._path.append(self._round(self._path[-1], _rank_at(len(self._path)), rng))
        return self._path[step]

    def _least(self, rank: int) -> float:
        """The expected count below which a factor entry is dropped."""
        return SPARSITY * self._uses / rank * (100 / rank) ** (POWER - 1)

    def _improve(self, factors: Sparse, steps: int, overlap: Floats = _NO_OVERLAP) -> float:
        return float(improve(_for_kernels(factors), self._rows, self._counts, steps, overlap))

    def _thin(self, factors: Sparse, least: float) -> Sparse:
        # An entry that is much of a rare state's own count stays.
        bar = np.minimum(least, 0.05 * self._marginal).repeat(np.diff(factors.indptr))
        thinned = factors.copy()
        thinned.data[(thinned.data < bar) & (thinned.indices > 0)] = 0
        thinned.eliminate_zeros()
        floor = csr_array(1e-6 * self._marginal[:, None])
        floor.resize(thinned.shape)
        return thinned.maximum(floor)

    def _round(self, factors: Sparse, rank: int, rng: np.random.Generator) -> Sparse:
        least, half = self._least(rank), factors.copy()
        half.data /= 1 + np.exp(NOISE * rng.standard_normal(half.nnz))
        factors = hstack([factors - half, half], format="csr")
        for _ in range(2):
            self._improve(factors, SPLIT_STEPS // 2)
            factors = self._thin(factors, least / 4)
        while (size := factors.shape[1]) > rank:
            losses = np.zeros((size, size), np.float32)
            self._improve(factors, 2, losses)
            merge_losses(_for_kernels(factors), losses)
            _, target = np.unique(_partners(losses, size - rank), return_inverse=True)
            factors = (factors @ csr_array((np.ones(size), (np.arange(size), target)))).sorted_indices()
        factors = self._thin(factors, least)
        self._improve(factors, 3)
        return factors

    def _automaton(self, factors: Sparse, least: float) -> Automaton:
        entries, states = factors.tocoo(), self.counts.source.states
        kept = (entries.data >= np.minimum(least, 0.05 * self._marginal[entries.row])) | is_largest(
            entries.data, entries.row
        )
        kept |= is_largest(entries.data, entries.col * 3 + entries.row // states)
        kept &= entries.data > 0
        factors = csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), factors.shape)
        self._improve(factors, 3)
        parent, left, right = (factors[mode * states :][:states] for mode in range(3))
        totals = self.counts.bottom_totals(parent.sum(axis=1))
        left, right = (csr_array(child / np.maximum(child.sum(axis=0), 1e-300)) for child in (left, right))
        return self.counts.pcfg(CPFactors(csr_array(parent / totals[:, None]), left, right), totals, least)


def _rank_at(step: int) -> int:
    return max(step + 1, round(GROWTH**step))


def _for_kernels(factors: Sparse) -> Factors:
    return Factors(
        factors.indptr.astype(np.uint32), factors.indices.astype(np.uint32), factors.data, factors.shape[1]
    )


def _partners(losses: Floats, wanted: int) -> Any:
    """For each component, itself or the lower one that it joins: the cheapest merges that share no component."""
    target, partner = np.arange(len(losses)), losses.argmin(axis=0)
    cheapest = np.argsort(losses[partner, target], kind="stable")[:wanted]
    taken: set[int] = set()
    for higher, lower in zip(cheapest.tolist(), partner[cheapest].tolist()):
        if taken.isdisjoint((higher, lower)):
            taken.update((higher, lower))
            target[higher] = lower
    return target
