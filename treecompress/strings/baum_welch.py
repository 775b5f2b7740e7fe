"""Baum-Welch: EM for a probabilistic automaton, over the prefix trie of the strings."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..base.arrays import Floats
from ..base.errors import TreecompressError
from ..base.report import log, progress
from ..base.threads import thread_map
from .families import as_automaton, maximise, smooth
from .passes import expect
from .sample import Sample, String
from .wfa import WFA, check_rank

#: The numbers of states that are tried on held-out strings, until one does worse than the one before.
_RANKS = (1, 2, 4, 8, 12, 16, 24, 32, 48, 64)


@dataclass(frozen=True, eq=False)
class Fit:
    counts: Floats  # a loop
    loglikelihood: float
    iterations: int
    converged: bool

    def likelihood_of(self, held_out: Sample) -> float:
        return expect(smooth(self.counts, tied=False), held_out).loglikelihood

    def learnt(self, method: str, sample: Sample, **details: object) -> WFA:
        if not self.converged:
            log.info("Baum-Welch reached its limit of %d iterations before it converged", self.iterations)
        reason = "converged" if self.converged else "iteration limit"
        model = as_automaton(smooth(self.counts, tied=False), sample.alphabet)
        return model.learnt(method, sample, **details, iterations=self.iterations, stopped=reason)


def iterate(counts: Floats, sample: Sample, max_iter: int, tol: float) -> Fit:
    """EM from a loop of counts or probabilities, until a step gains less than ``tol`` a symbol."""
    last, least = -np.inf, tol * sample.frequencies.sum()
    for iteration in range(1, max_iter + 1):
        # The floor keeps a string possible when the start rules it out.
        expectation = expect(maximise(counts, tied=False, floor=1e-6), sample)
        counts, gain, last = expectation.counts, expectation.loglikelihood - last, expectation.loglikelihood
        if abs(gain) < least:
            return Fit(counts, last, iteration, True)
    return Fit(counts, last, max_iter, False)


def check_stopping(max_iter: int, tol: float) -> None:
    if max_iter < 1 or not tol >= 0:
        raise TreecompressError(f"max_iter must be at least 1 and tol at least 0, not {max_iter} and {tol}")


def baum_welch(
    strings: Iterable[String] | Sample,
    rank: int | None = None,
    *,
    n_init: int = 4,
    max_iter: int = 300,
    tol: float = 1e-6,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> WFA:
    """The likeliest of ``n_init`` fits from random starts. Without a ``rank``, held-out strings choose it."""
    sample, random = Sample.of(strings), np.random.default_rng(random_state)
    check_rank(rank, len(sample.alphabet))
    check_stopping(max_iter, tol)
    if n_init < 1:
        raise TreecompressError(f"n_init must be at least 1, not {n_init}")

    def best_fit(part: Sample, states: int, tol: float) -> Fit:
        def restart(own: np.random.Generator) -> Fit:
            noise = own.gamma(0.5, size=(len(part.frequencies), states, states))
            return iterate(noise * (part.frequencies[:, None, None] + 1), part, max_iter, tol)

        return max(thread_map(restart, random.spawn(n_init), n_jobs), key=lambda fit: fit.loglikelihood)

    if rank:
        return best_fit(sample, rank, tol).learnt("baum-welch", sample)
    fitted, held_out = sample.hold_out(0.25, random)
    fits, scores = [], [-np.inf]
    ranks = [states for states in _RANKS if len(sample.alphabet) * states**2 <= 1 << 21]
    with progress("choosing the rank", len(ranks)) as advance:
        for states in ranks:
            fits.append(best_fit(fitted, states, 100 * tol))
            scores.append(fits[-1].likelihood_of(held_out))
            advance(1)
            if scores[-1] <= max(scores[:-1]):
                break
    return iterate(fits[np.argmax(scores[1:])].counts, sample, max_iter, tol).learnt("baum-welch", sample)
