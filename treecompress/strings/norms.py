"""Gram matrices of automata, and what follows from them: the l2 distance and singular-value truncation."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, issparse

from ..base.arrays import Floats, Sparse
from ..base.balancing import balance
from ..base.errors import DivergenceError, TreecompressError
from ..base.report import log, progress
from .wfa import WFA, check_rank

_DIVERGES = "the sum of the squared weights of all strings diverges"
#: Up to this many entries, a Gram matrix is solved for directly.
_DIRECT = 400


def _stacked(model: WFA, alphabet: tuple[str, ...]) -> Sparse:
    """The matrices of these symbols, one below the other, between the useful states."""
    ids = np.array([model.ids[symbol] for symbol in alphabet], np.int64)
    return model.transitions[(ids[:, None] * model.states + model.useful).ravel()][:, model.useful]


def _side_by_side(stacked: Sparse) -> Sparse:
    entries, states = stacked.tocoo(), stacked.shape[1]
    symbol, source = np.divmod(entries.row, states)
    return csr_array((entries.data, (source, symbol * states + entries.col)), stacked.shape[::-1])


def _dense_if_faster(stacked: Sparse) -> Floats | Sparse:
    return stacked.toarray() if issparse(stacked) and 12 * stacked.size > np.prod(stacked.shape) else stacked


def gram(first: Floats | Sparse, second: Floats | Sparse, seed: Floats) -> Floats:
    """The solution of ``G = seed + sum over symbols of first @ G @ second.T``, for stacked matrices.

    Whether the series that this stands for converges is for ``check_convergence`` to say.
    """
    from scipy.sparse.linalg import LinearOperator, gmres

    rows, columns = seed.shape
    if not seed.any() or not first.shape[0]:
        return seed
    if seed.size <= _DIRECT:
        flat = [stacked.reshape(-1, stacked.shape[1] ** 2) for stacked in (first, second)]
        paired = csr_array(flat[0].T @ flat[1]).toarray().reshape(rows, rows, columns, columns)
        step = paired.transpose(0, 2, 1, 3).reshape(seed.size, -1)
        try:
            return np.linalg.solve(np.eye(seed.size) - step, seed.ravel()).reshape(seed.shape)
        except np.linalg.LinAlgError:
            raise DivergenceError(_DIVERGES) from None
    first, second = map(_dense_if_faster, (first, second))
    wide = (
        second.reshape(-1, columns, columns).transpose(1, 0, 2).reshape(columns, -1)
        if isinstance(second, np.ndarray)
        else _side_by_side(second)
    )

    def difference(vector: Floats) -> Floats:
        halves = (first @ vector.reshape(seed.shape)).reshape(-1, rows, columns).transpose(0, 2, 1)
        advance(1)
        return vector - (wide @ halves.reshape(-1, rows)).T.ravel()

    operator = LinearOperator((seed.size,) * 2, difference, dtype=float)
    with progress("Gram matrix") as advance:
        solution, unsolved = gmres(operator, seed.ravel(), rtol=1e-13, restart=40, maxiter=10)
    if unsolved and not np.linalg.norm(difference(solution) - seed.ravel()) < 1e-10 * np.linalg.norm(
        solution
    ):
        raise DivergenceError(f"{_DIVERGES}, or converges too slowly")
    return solution.reshape(seed.shape)


def check_convergence(stacked: Floats | Sparse) -> None:
    """The series converges exactly if its solution for the identity as seed is no less than the identity."""
    if np.linalg.eigvalsh(gram(stacked, stacked, np.eye(stacked.shape[1]))).min(initial=1) < 0.5:
        raise DivergenceError(_DIVERGES)


def _inner_product(first: WFA, second: WFA) -> float:
    shared = tuple(symbol for symbol in first.alphabet if symbol in second.ids)
    seed = np.outer(first.final[first.useful], second.final[second.useful])
    sums = gram(_stacked(first, shared), _stacked(second, shared), seed)
    return float(first.initial[first.useful] @ sums @ second.initial[second.useful])


def _squared_norm(model: WFA) -> float:
    check_rank(model.states, len(model.alphabet))
    check_convergence(_stacked(model, model.alphabet))
    return _inner_product(model, model)


def l2_distance(first: WFA, second: WFA) -> float:
    """The root of the sum of the squared differences of raw weights, over all strings of either alphabet."""
    squared = _squared_norm(first) + _squared_norm(second) - 2 * _inner_product(first, second)
    return float(np.sqrt(max(squared, 0)))


@dataclass(frozen=True, eq=False)
class Reduction:
    model: WFA
    singular_values: Floats  # of the original's Hankel matrix
    l2_error: float  # infinite if the truncation diverges
    l2_norm: float  # of the original


def reduce(model: WFA, rank: int) -> Reduction:
    """Keep the ``rank`` largest singular directions (Balle, Panangaden and Precup 2015)."""
    check_rank(min(rank, model.states), len(model.alphabet))
    squared_norm, states = _squared_norm(model), len(model.useful)
    stacked, initial, final = (
        _stacked(model, model.alphabet),
        model.initial[model.useful],
        model.final[model.useful],
    )
    if not squared_norm > 0:
        raise TreecompressError("the automaton gives every string weight 0")
    reverse = _side_by_side(stacked).T.tocsr()
    whole = balance(
        gram(stacked, stacked, np.outer(final, final)), gram(reverse, reverse, np.outer(initial, initial))
    )
    if rank > whole.rank:
        log.info("the model has rank %d, so it is kept exactly, with that many states", whole.rank)
    basis = whole.truncate(rank)
    matrices = basis.inside.T @ (stacked @ basis.outside).reshape(-1, states, basis.rank)
    small = WFA.from_arrays(initial @ basis.outside, matrices, final @ basis.inside, model.alphabet)
    try:
        error = float(np.sqrt(max(0, squared_norm + _squared_norm(small) - 2 * _inner_product(model, small))))
    except DivergenceError:
        error = np.inf
    small = replace(small, backoff=model.backoff, details={"method": "reduce"})
    return Reduction(small, whole.singular_values, error, float(np.sqrt(squared_norm)))
