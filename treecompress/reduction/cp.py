"""The baseline of the SVTA paper: a CP decomposition of the transition tensor, fitted by tensorly."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array

from ..base.arrays import Floats, Ints
from ..base.memory import require_memory
from ..base.report import progress
from ..models.automaton import Automaton
from ..models.model import Model
from ..models.storage import CPFactors, Factored
from .truncation import USE_KL_CP, checked_rank

_TENSOR_COPIES = 6  # tensorly's unfoldings, and the SVD that starts it
_RIDGE = 1e-10  # without it, least squares is singular on small grammars


@dataclass(frozen=True, eq=False)
class CPFits:
    """An automaton whose tensor can be fitted at any rank. The fits share nothing, so each is a whole run."""

    source: Automaton
    used: tuple[Ints, ...]  # the parents, left children and right children that have a rule
    max_iter: int
    tol: float
    random_state: int

    @property
    def notes(self) -> dict[str, Any]:
        return {"max_iter": self.max_iter}

    @property
    def size(self) -> int:
        """The entries of the dense tensor that tensorly is given."""
        return math.prod(map(len, self.used))

    @property
    def largest(self) -> int:
        """The rank at which the tensor's own components are an exact fit."""
        return max(1, self.source.transitions.factored.parent.shape[1])

    def truncate(self, rank: int) -> Automaton:
        tensor = self.source.transitions.factored
        if checked_rank(rank) >= self.largest or not self.size:
            return replace(self.source, transitions=_components(tensor))
        self.require_room(rank)
        identity, factors = eye_array(self.source.states, format="csr"), self._fit(self._dense(), rank)
        full = (identity[:, states] @ csr_array(factor) for states, factor in zip(self.used, factors))
        return replace(self.source, transitions=CPFactors(*full))

    def require_room(self, rank: int) -> None:
        sides = [len(side) for side in self.used]
        floats = _TENSOR_COPIES * self.size + 2 * math.prod(sorted(sides)[1:]) * rank + 4 * rank**2
        require_memory(floats, f"cp on a dense {' x '.join(map(str, sides))} tensor", USE_KL_CP)

    def _dense(self) -> Floats:
        exact = _components(self.source.transitions.factored)
        parents, left, right = (
            factor[side] for factor, side in zip((exact.parent, exact.left, exact.right), self.used)
        )
        return np.stack([((left * parents[[row]]) @ right.T).toarray() for row in range(parents.shape[0])])

    def _fit(self, tensor: Floats, rank: int) -> list[Floats]:
        """Alternating least squares from an SVD start, which parses better than tensorly's other variants."""
        from tensorly.decomposition import parafac

        scale = float(np.linalg.norm(tensor)) or 1.0
        tensor /= scale
        with progress(f"cp, rank {rank}", self.max_iter) as advance, warnings.catch_warnings():

            def step(*_: Any) -> None:
                advance(1)

            warnings.filterwarnings("ignore", "Trying to compute SVD")  # it pads the start at random
            _, factors = parafac(
                tensor,
                rank,
                self.max_iter,
                tol=self.tol,
                l2_reg=_RIDGE,
                random_state=self.random_state % 2**32,
                callback=step,
            )
        # Children of unit length keep the parser's float32 products in range.
        lengths = [np.linalg.norm(factor, axis=0) for factor in factors[1:]]
        children = (factor / np.where(length > 0, length, 1) for factor, length in zip(factors[1:], lengths))
        return [factors[0] * (scale * lengths[0] * lengths[1]), *children]


def cp(
    model: Model, member: Automaton, *, max_iter: int = 100, tol: float = 1e-8, random_state: int = 0
) -> CPFits:
    """Prepare to fit one member's tensor in the Frobenius norm. States, lexicon and unary layer stay."""
    fits = CPFits(member, used_states(member), max_iter, tol, random_state)
    fits.require_room(1)
    return fits


def used_states(automaton: Automaton) -> tuple[Ints, ...]:
    """The states that are ever a parent, a left child and a right child."""
    exact = _components(automaton.transitions.factored)
    return tuple(np.unique(factor.nonzero()[0]) for factor in (exact.parent, exact.left, exact.right))


def _components(tensor: Factored) -> CPFactors:
    left, right = tensor.left[tensor.left_feature], tensor.right[tensor.right_feature]
    return CPFactors(tensor.parent, left.T.tocsr(), right.T.tocsr())
