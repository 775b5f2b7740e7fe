"""Spectral learning: an automaton from the truncated SVD of a Hankel block (Gybels et al., section 2.2)."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isqrt

import numpy as np

from ..base.arrays import Floats, Sparse
from ..base.errors import TreecompressError
from ..base.report import log
from .hankel import Hankel
from .sample import Sample, String
from .trigram import Trigram
from .wfa import WFA, check_rank

#: The paper's limit on the rows of the block.
BASIS_SIZE = 3000
#: The largest rank that is tried on held-out strings.
MAX_RANK = 80


def _singular_triples(block: Sparse, rank: int) -> tuple[Floats, Floats, Floats]:
    """At most ``rank`` of them, largest first, without those that are rounding errors."""
    from scipy.sparse.linalg import svds

    if min(block.shape) <= 2 * rank + 20:
        left, values, right = np.linalg.svd(block.toarray(), full_matrices=False)
    else:
        left, values, right = svds(block, rank, tol=1e-5, rng=0)
    order = np.argsort(-values)[: min(rank, np.count_nonzero(values > 1e-9 * values.max()))]
    return left[:, order], values[order], right[order].T


@dataclass(frozen=True, eq=False)
class Spectrum:
    """An automaton for a sample's statistic, whose leading states are the solution at each lower rank."""

    initial: Floats
    matrices: Floats
    final: Floats
    alphabet: tuple[str, ...]
    statistic: str

    @classmethod
    def of(
        cls,
        sample: Sample,
        rank: int,
        statistic: str,
        size: int | None = BASIS_SIZE,
        length: int | None = None,
    ) -> "Spectrum":
        hankel = Hankel.of(sample, statistic, size, length)
        block = hankel.block()
        if not block.nnz:
            raise TreecompressError(
                "no string is a prefix and a suffix of the basis; try the substring statistic"
            )
        left, values, right = _singular_triples(block, rank)
        root = np.sqrt(values)
        matrices = hankel.shifted(left / root, right / root, len(sample.alphabet))
        return cls(left[0] * root, matrices, right[0] * root, sample.alphabet, statistic)

    def truncated(self, rank: int) -> WFA:
        """The automaton for whole strings."""
        initial, matrices, final = self.initial[:rank], self.matrices[:, :rank, :rank], self.final[:rank]
        # A statistic sums over all that comes after (and before) a string; this matrix undoes such a sum.
        undo = np.eye(len(initial)) - matrices.sum(axis=0)
        if self.statistic != "string":
            final = undo @ final
        if self.statistic == "substring":
            initial = initial @ undo
        return WFA.from_arrays(initial, matrices, final, self.alphabet)


def held_out_likelihood(model: WFA, held_out: Sample, fallback: Floats) -> float:
    """The log-likelihood, with ``fallback`` for the strings that have no positive weight.

    A signed model need not sum to 1, so none is credited with more than a mass of 1 on these strings.
    """
    logprobs = model.backed_off(held_out.symbols, held_out.offsets)[0]
    logprobs = np.where(np.isfinite(logprobs), logprobs, fallback)
    return float(held_out.counts @ logprobs - held_out.size * max(0, np.logaddexp.reduce(logprobs)))


def choose_rank(
    sample: Sample,
    statistic: str,
    random_state: int,
    size: int | None = BASIS_SIZE,
    length: int | None = None,
) -> int:
    """The rank of greatest likelihood on a quarter of the strings, when fitted to the rest."""
    fitted, held_out = sample.hold_out(0.25, np.random.default_rng(random_state))
    most = int(np.clip(isqrt((1 << 22) // len(sample.alphabet)), 1, MAX_RANK))
    spectrum = Spectrum.of(fitted, most, statistic, size, length)
    fallback = Trigram.of(fitted).logprob(held_out.symbols, held_out.offsets)
    scores: list[float] = []
    for rank in range(1, len(spectrum.initial) + 1):
        scores.append(held_out_likelihood(spectrum.truncated(rank), held_out, fallback))
        if rank > 2 * np.argmax(scores) + 16:
            break
    return int(np.argmax(scores)) + 1


def spectral(
    strings: Iterable[String] | Sample,
    rank: int | None = None,
    *,
    statistic: str = "string",
    basis_size: int | None = BASIS_SIZE,
    max_length: int | None = None,
    random_state: int = 0,
) -> WFA:
    """Learn a signed automaton. Without a ``rank``, it is chosen on held-out strings.

    The basis is the ``basis_size`` commonest prefixes and suffixes of at most ``max_length`` symbols.
    """
    sample = Sample.of(strings)
    check_rank(rank, len(sample.alphabet))
    if (basis_size is None and max_length is None) or (basis_size is not None and basis_size < 1):
        raise TreecompressError("the basis needs a size of at least 1, or a greatest length")
    wanted = rank or choose_rank(sample, statistic, random_state, basis_size, max_length)
    model = Spectrum.of(sample, wanted, statistic, basis_size, max_length).truncated(wanted)
    if model.states < (rank or 0):
        log.info("the Hankel block has rank %d, so the model has no more states than that", model.states)
    return model.learnt("spectral", sample, statistic=statistic)
