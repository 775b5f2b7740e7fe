"""Figure 6 of Gybels, Denis and Habrard (2014): SLRA against the SVD on a 5 x 5 block of a two-state automaton."""

import argparse

import numpy as np
from scipy.stats import ttest_1samp
from threadpoolctl import threadpool_limits

from treecompress import strings

TARGET = strings.WFA.from_arrays(
    [1, 0], [[[0.1, 0.4], [0.0, 0.2]], [[0.3, 0.0], [0.2, 0.1]]], [0.2, 0.5], alphabet="ab"
)
BASIS = ["", "a", "b", "aa", "ab"]
WORDS = sorted({prefix + suffix for prefix in BASIS for suffix in BASIS})
STRUCTURE = np.array([[WORDS.index(prefix + suffix) for suffix in BASIS] for prefix in BASIS])
SIZES = (500, 1000, 2000, 5000, 10000, 20000, 50000)


def automaton(block):
    """The spectral step: the rows of '' and 'a' are the states, and the other rows their successors."""
    right = np.linalg.svd(block)[2][:2].T
    rows = dict(zip(BASIS, block @ right))
    inverse = np.linalg.inv([rows[""], rows["a"]])
    matrices = [inverse @ [rows[symbol], rows["a" + symbol]] for symbol in "ab"]
    return strings.WFA.from_arrays(rows[""], matrices, right[0], "ab")


def gains(size, random):
    """The paper's d1 and d2 for one sample, whose counts on the block are multinomial."""
    truth = TARGET.weights(WORDS)
    frequencies = random.multinomial(size, [*truth, 1 - truth.sum()])[:-1] / size
    both = frequencies, strings.structured_low_rank(frequencies, STRUCTURE, 2)
    errors = [np.linalg.norm((values - truth)[STRUCTURE], 2) for values in both]
    distances = [strings.l2_distance(automaton(values[STRUCTURE]), TARGET) for values in both]
    return errors[0] - errors[1], distances[0] - distances[1]


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    titles = "d1: gain in the block's 2-norm error", "d2: gain in quadratic distance to the target"
    for axes, title, values in zip(figure.subplots(1, 2), titles, results.transpose(2, 0, 1)):
        errors = 1.96 * values.std(axis=1, ddof=1) / np.sqrt(values.shape[1])
        axes.errorbar(SIZES, values.mean(axis=1), errors, marker="o", capsize=3)
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.set(xscale="log", xlabel="strings", title=title)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", metavar="FILE", help="where to draw the means, with 95%% intervals")
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    with threadpool_limits(1):
        results = np.array([[gains(size, random) for _ in range(options.repeats)] for size in SIZES])
    print("strings        d1         p        d2         p   (one-tailed t-tests; above 0, SLRA is better)")
    for size, values in zip(SIZES, results):
        pairs = zip(values.mean(axis=0), ttest_1samp(values, 0, alternative="greater").pvalue)
        print(f"{size:7}" + "".join(f"{mean:10.2e}{chance:10.1e}" for mean, chance in pairs))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
