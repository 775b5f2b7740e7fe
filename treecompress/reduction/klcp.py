"""Non-negative CP decomposition of the expected rule counts, under the Kullback-Leibler divergence.

The rank grows from 1. Each round splits every component at random, lets EM pull the halves apart, and merges
the pairs that matter least, whether or not they are sisters. Factor entries that are rarely used are dropped
all along. Component 0 keeps every state, so that no rule is ever out of EM's reach.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from ..base.arrays import Floats, Sparse
from ..base.memory import require_memory
from ..base.report import progress
from ..models.automaton import Automaton
from ..models.groups import is_latent, symbol_labels, symbols
from ..models.model import Chain
from ..models.storage import CPFactors, SparseRules
from .components import Factors, improve, merge_losses
from .counts import Counts, is_largest, proper
from .refit import STEPS, Refitter
from .truncation import checked_rank

_GROWTH = 1.4
_STEPS = 16  # of EM, after a split
#: At the rank that was asked for, rounds go on until they have visited this many rules, within these bounds.
_VISITS, _ROUNDS = 2_000_000, (6, 30)
#: An entry is dropped if its expected count is under this share of the divergence for each component. So a
#: model that is far from exact spends nothing on detail, and one that is nearly exact keeps it.
_SPARSITY = 0.003
_MANY_RULES, _TAIL = 30_000, 0.004
_RARE = 0.05  # an entry that is this much of its state's count stays
#: The share of the divergence at rank 1 that may remain. Refitting wins most of a latent grammar's back.
_NEAR_LOSSLESS, _NEAR_LOSSLESS_LATENT = 0.02, 0.07
_WORTH_REFITTING = 0.02  # nats for each use of a rule
_NO_OVERLAP = np.empty((0, 0), np.float32)


class _Fit(NamedTuple):
    factors: Sparse
    divergence: float  # nats for each tree

    def least(self, rank: int) -> float:
        """The expected count below which an entry is dropped on the way from here to a rank."""
        # The divergence falls roughly as the rank to the power of -0.7.
        return _SPARSITY * max(self.divergence, 1e-6) * self.factors.shape[1] ** 0.7 / rank**1.7


class KLFits:
    """Fits of any rank for one automaton. They share the rounds that lead up to them."""

    def __init__(self, source: Automaton, labels: tuple[Chain, ...], random_state: int) -> None:
        counts, states = Counts.of(source, "kl-cp"), source.states
        self.counts, self.random_state, self.notes = counts, random_state, dict[str, Any]()
        self._uses = counts.binary.sum()
        self._marginal = np.concatenate([np.bincount(mode, counts.binary, states) for mode in counts.rules])
        rows = counts.rules.T + states * np.arange(3)
        matters = counts.binary >= np.minimum(_tail(counts.binary), 1e-2 * self._marginal[rows].min(axis=1))
        self._rows, self._counts = rows[matters].astype(np.uint32), counts.binary[matters]
        first = csr_array(self._marginal[:, None])
        self._path = [_Fit(first, self._improve(first, 1))]
        self._labels, self._refitters = labels, dict[tuple[Automaton, ...], Refitter]()
        self._latent = isinstance(source.transitions, SparseRules) and is_latent(source, labels)

    @property
    def largest(self) -> int:
        """A component for each pair of children is exact."""
        return max(1, self.counts.source.transitions.factored.parent.shape[1])

    def near_lossless(self) -> int:
        """The first rank on the way that loses a small share of what the rules' states tell of one another."""
        share = _NEAR_LOSSLESS_LATENT if self._latent else _NEAR_LOSSLESS
        step, enough = 0, share * self._path[0].divergence
        while _rank_at(step) < self.largest and self._on_path(step).divergence > enough:
            step += 1
        return min(_rank_at(step), self.largest)

    def truncate(self, rank: int, fellows: tuple[Automaton, ...] = ()) -> Automaton:
        """A latent grammar also learns from its ``fellows``, the members that it stands in for."""
        rank, step = min(checked_rank(rank), self.largest), 0
        require_memory(
            4 * rank * (rank + self.counts.source.states), f"kl-cp at rank {rank:,}", "choose a lower one"
        )
        while _rank_at(step + 1) < rank:
            step += 1
        rounds = int(np.clip(_VISITS // len(self._counts), *_ROUNDS))
        with progress(
            f"kl-cp, rank {rank}", _ROUNDS[0] + rounds + self._latent * STEPS / 2, " rounds"
        ) as advance:
            fits, rng = [self._on_path(step)], np.random.default_rng([self.random_state, rank, 1])
            least = fits[0].least(rank)
            advance(_ROUNDS[0])
            for _ in range(rounds):
                fits.append(self._round(fits[-1].factors, rank, least, rng))
                advance(1)
            best = min(fits[1:], key=lambda fit: fit.divergence)
            model = self._automaton(best.factors, least)
            if self._latent and best.divergence > _WORTH_REFITTING * self._uses:
                model = self._refitter(fellows).refit(model, least, lambda: advance(0.5))
        return proper(model)

    def _refitter(self, fellows: tuple[Automaton, ...]) -> Refitter:
        if fellows not in self._refitters:
            members = [self.counts.source, *fellows]
            teachers = [
                (member, symbols(member, self._labels))
                for member in members
                if member.nonnegative and isinstance(member.transitions, SparseRules)
            ]
            names = [symbol_labels(*teacher) for teacher in teachers]
            alike = [teacher for teacher, own in zip(teachers, names) if np.array_equal(own, names[0])]
            self._refitters[fellows] = Refitter(alike, self._uses + 1, self.random_state)
        return self._refitters[fellows]

    def _on_path(self, step: int) -> _Fit:
        while len(self._path) <= step:
            last, rank = self._path[-1], _rank_at(len(self._path))
            rng = np.random.default_rng([self.random_state, len(self._path)])
            self._path.append(self._round(last.factors, rank, last.least(rank), rng))
        return self._path[step]

    def _improve(self, factors: Sparse, steps: int, overlap: Floats = _NO_OVERLAP) -> float:
        return float(improve(_for_kernels(factors), self._rows, self._counts, steps, overlap))

    def _thin(self, factors: Sparse, least: float) -> Sparse:
        bar = np.minimum(least, _RARE * self._marginal).repeat(np.diff(factors.indptr))
        thinned = factors.copy()
        thinned.data[(thinned.data < bar) & (thinned.indices > 0)] = 0
        thinned.eliminate_zeros()
        floor = csr_array(1e-6 * self._marginal[:, None])
        floor.resize(thinned.shape)
        return thinned.maximum(floor)

    def _round(self, factors: Sparse, rank: int, least: float, rng: np.random.Generator) -> _Fit:
        half = factors.copy()
        half.data /= 1 + np.exp(rng.standard_normal(half.nnz))
        factors = hstack([factors - half, half], format="csr")
        for _ in range(2):
            self._improve(factors, _STEPS // 2)
            factors = self._thin(factors, least / 4)
        while (size := factors.shape[1]) > rank:
            losses = np.zeros((size, size), np.float32)
            self._improve(factors, 2, losses)
            merge_losses(_for_kernels(factors), losses)
            _, target = np.unique(_partners(losses, size - rank), return_inverse=True)
            factors = (factors @ csr_array((np.ones(size), (np.arange(size), target)))).sorted_indices()
        factors = self._thin(factors, least)
        return _Fit(factors, self._improve(factors, _STEPS // 2))

    def _automaton(self, factors: Sparse, least: float) -> Automaton:
        entries, states = factors.tocoo(), self.counts.source.states
        kept = entries.data >= np.minimum(least, _RARE * self._marginal[entries.row])
        kept |= is_largest(entries.data, entries.row)
        kept |= is_largest(entries.data, entries.col * 3 + entries.row // states)
        kept &= entries.data > 0
        factors = csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), factors.shape)
        self._improve(factors, 3)
        factors.eliminate_zeros()
        parent, left, right = (factors[mode * states :][:states] for mode in range(3))
        totals = self.counts.bottom_totals(parent.sum(axis=1))
        left, right = (csr_array(child / np.maximum(child.sum(axis=0), 1e-300)) for child in (left, right))
        return self.counts.pcfg(CPFactors(csr_array(parent / totals[:, None]), left, right), totals, least)


def _tail(counts: Floats) -> float:
    """The count under which a large grammar's rules are left out of the fit: most are there by smoothing alone."""
    rising = np.sort(counts)[:-_MANY_RULES]
    return float(rising[np.cumsum(rising) <= _TAIL * counts.sum()].max(initial=0))


def _rank_at(step: int) -> int:
    return max(step + 1, round(_GROWTH**step))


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
