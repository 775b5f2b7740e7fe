"""Balancing: the SVD of a Hankel matrix, from the Gram matrices of its two factors.

Trees and strings share this step (Rabusseau, Balle and Cohen 2016; Balle, Panangaden and Precup 2015).
The Hankel matrix holds ``outside @ inside`` for every outside vector (of a context, or a prefix) and
every inside vector (of a tree, or a suffix).
"""

from dataclasses import dataclass

import numpy as np

from .arrays import Floats, Sparse

_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Balance:
    """A change of basis to singular directions, largest first. ``inside.T @ outside`` is the identity.

    A matrix that acts on inside vectors becomes ``inside.T @ matrix @ outside``.
    """

    singular_values: Floats  # (rank,) those that rounding can tell from zero
    inside: Floats  # (states, rank): ``vector @ inside`` is an inside vector in the new basis
    outside: Floats  # (states, rank): the same for an outside vector

    @property
    def rank(self) -> int:
        return len(self.singular_values)

    def truncate(self, rank: int) -> "Balance":
        return Balance(self.singular_values[:rank], self.inside[:, :rank], self.outside[:, :rank])


def square_root(gram: Floats) -> Floats:
    """A matrix of shape (states, rank of ``gram``) with ``root @ root.T == gram``.

    The diagonal spans many orders of magnitude, so it is scaled to 1 first: a rare state is then
    resolved as well as a common one.
    """
    used = np.flatnonzero(gram.diagonal() > 0)
    scale = np.sqrt(gram.diagonal()[used])[:, None]
    values, vectors = np.linalg.eigh(gram[np.ix_(used, used)] / scale / scale.T)
    kept = values > values.max(initial=0) * len(used) * _EPSILON
    root = np.zeros((len(gram), int(kept.sum())))
    root[used] = scale * vectors[:, kept] * np.sqrt(values[kept])
    return root


def balance(inside_gram: Floats, outside_gram: Floats, link: Floats | Sparse | None = None) -> Balance:
    """Balance the sums of outer products of the inside and of the outside vectors. Both may be singular.

    With a ``link``, the Hankel matrix holds ``outside @ link @ inside``. ``Balance.inside`` then takes
    vectors after the link and ``Balance.outside`` vectors before it, so that the identity is
    ``inside.T @ link @ outside``.
    """
    inside_root, outside_root = square_root(inside_gram), square_root(outside_gram)
    linked = inside_root if link is None else link @ inside_root
    left, values, right = np.linalg.svd(outside_root.T @ linked, full_matrices=False)
    # Rounding errors are relative to the terms that were summed, which may have cancelled.
    terms = np.linalg.norm(outside_root, axis=1) @ np.linalg.norm(linked, axis=1)
    rank = int(np.count_nonzero(values > 16 * _EPSILON * terms))
    left, values, right = left[:, :rank], values[:rank], right[:rank].T
    inside, outside = outside_root @ left / np.sqrt(values), inside_root @ right / np.sqrt(values)
    # A singular pair's sign is arbitrary; fixing it makes the result the same for any LAPACK.
    sign = np.sign(outside[np.abs(outside).argmax(axis=0), np.arange(rank)]) if rank else 1.0
    return Balance(values, inside * sign, outside * sign)
