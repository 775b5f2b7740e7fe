"""CPU time of the spectral learner against scikit-splearn, and of Baum-Welch against hmmlearn, in one process."""

import argparse
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from treecompress import strings


def seconds(function):
    """The least of three runs, the first of which may compile."""
    times = []
    for _ in range(3):
        started = time.process_time()
        function()
        times.append(time.process_time() - started)
    return min(times)


def compare_spectral(path, train, rank, length):
    np.float_ = np.float64  # the only thing that scikit-splearn 1.2.1 misses in NumPy 2
    from splearn import Spectral
    from splearn.datasets.base import load_data_sample

    data = load_data_sample(path).data
    peer = Spectral(rank=rank, lrows=length, lcolumns=length, mode_quiet=True)

    def ours():
        return strings.spectral(train, rank, basis_size=None, max_length=length)

    times = seconds(lambda: peer.fit(data)), seconds(ours)
    theirs = [peer.automaton.val(list(map(int, string))) for string in train[:200]]
    difference = np.abs(ours().weights(train[:200]) - theirs).max()
    report(f"spectral, rank {rank}, basis up to length {length}", "scikit-splearn", *times)
    print(f"  the weights of 200 strings differ by at most {difference:.1e}")


def compare_baum_welch(train, states):
    from hmmlearn.hmm import CategoricalHMM

    # hmmlearn has no stop probability, so an end symbol closes each string.
    closed = [(*string, "end") for string in train]
    symbols = np.unique(np.concatenate(closed), return_inverse=True)[1][:, None]

    def peer(iterations):
        model = CategoricalHMM(
            states, n_iter=iterations, tol=-np.inf, implementation="scaling", random_state=0
        )
        model.fit(symbols, list(map(len, closed)))

    def ours(iterations):
        strings.baum_welch(train, states, n_init=1, max_iter=iterations, tol=0, n_jobs=1)

    # The difference of two runs leaves out the set-up.
    times = [
        (seconds(lambda fit=fit, more=more: fit(1 + more)) - seconds(lambda fit=fit: fit(1))) / more
        for fit, more in ((peer, 2), (ours, 30))
    ]
    report(f"a Baum-Welch iteration, {states} states", "hmmlearn", *times)


def report(task, peer, theirs, ours):
    print(f"{task}: {peer} {theirs:.3f} s, ours {ours:.4f} s, {theirs / ours:.1f} times as fast", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="a PAutomaC or SPiCe file, not gzipped")
    parser.add_argument(
        "--splearn", metavar="FOLDER", help="the folder that holds splearn/, if not installed"
    )
    parser.add_argument("--rank", type=int, default=5)
    parser.add_argument("--length", type=int, default=7)
    parser.add_argument("--states", type=int, nargs="*", default=[10, 40])
    options = parser.parse_args()
    if options.splearn:
        sys.path.append(options.splearn)
    train = strings.read_strings(options.train)
    with threadpool_limits(1):
        compare_spectral(options.train, train, options.rank, options.length)
        for states in options.states:
            compare_baum_welch(train, states)


if __name__ == "__main__":
    main()
