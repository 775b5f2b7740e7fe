"""Tables 1, 2 and 3 of Gybels, Denis and Habrard (2014) beside ours, and SLRA on the whole matrix."""

import numpy as np
from strings_problems import PAPER_PROBLEMS, Problem, parser
from threadpoolctl import threadpool_limits

from treecompress import strings

# The paper's rows, in the order of PAPER_PROBLEMS.
PAPER = {
    1: {
        "rank": "11 12 13 9 5 10 13 7 7 7",
        "perplexity": "80.868 51.308 21.772 95.770 38.763 23.041 41.527 32.399 10.042 16.028",
        "non-positive, %": "0.5 0.0 1.1 9.0 0.0 3.8 3.0 1.1 1.0 0.7",
        "total mass": "1.007 1.005 0.889 1.075 0.969 0.897 0.978 1.453 0.831 0.970",
    },
    2: {
        "(k, m)": "11,2 12,1 13,3 9,7 5,7 9,5 12,3 4,7 7,1 7,0",
        "perplexity": "81.408 51.251 21.700 184.459 38.736 23.459 42.710 32.050 10.003 16.006",
        "negative weight": "0.821 0.012 1.850 4.728 0.007 2.566 6.276 0.379 3.500 0.394",
    },
    3: {
        "block size": "18 18 27 26 12 20 22 12 23 18",
        "block error x 1000, sample": "3.70 5.98 4.60 1.54 8.68 3.77 5.29 2.43 5.19 4.47",
        "block error x 1000, SLRA": "3.30 5.98 4.60 1.47 8.24 3.76 5.25 2.19 5.16 4.32",
        "l2 x 1000, spectral": "2.24 5.27 4.07 1.65 5.05 4.36 4.17 2.33 3.98 3.96",
        "l2 x 1000, slra-block": "2.08 5.28 4.07 1.62 4.77 4.36 4.16 2.06 3.97 3.92",
        "perplexity, spectral": "80.862 51.308 21.929 95.466 38.763 23.041 41.527 32.395 10.030 16.026",
        "perplexity, slra-block": "80.861 51.308 21.927 95.457 38.756 23.041 41.529 32.385 10.030 16.026",
    },
}
TITLES = {1: "Table 1: spectral", 2: "Table 2: spectral-bw", 3: "Table 3: slra-block", 4: "slra"}


def paper(table, row, number):
    return PAPER[table][row].split()[PAPER_PROBLEMS.index(number)]


def total_mass(model):
    try:
        return model.total_mass()
    except ValueError:
        return np.inf


def measure(problem, options):
    """Our column of each table that was asked for."""
    train, target, seed = problem.train(), problem.target(), options.seed
    spectral = strings.spectral(train, random_state=seed)
    rank, score = spectral.states, problem.score(spectral)
    distance = 1000 * strings.l2_distance(spectral, target)
    if 1 in options.tables:
        yield 1, [rank, score.perplexity, f"{score.nonpositive / 10:.1f}", total_mass(spectral)]
    if 2 in options.tables:
        model = strings.spectral_bw(train, random_state=seed, n_jobs=options.jobs)
        chosen = "{rank},{extensions}".format_map(model.details)
        yield 2, [chosen, problem.score(model).perplexity, abs(model.details["negative_weight"])]
    if 3 in options.tables:
        size = max(int(paper(3, "block size", problem.number)), rank + 1)
        block, model = (
            strings.approximate_block(train, rank, size),
            strings.slra_block(train, rank, block_size=size),
        )
        truth = target.weights(block.strings)
        errors = [
            np.linalg.norm((each - truth)[block.structure])
            for each in (block.frequencies, block.approximation)
        ]
        distances = distance, 1000 * strings.l2_distance(model, target)
        yield (
            3,
            [size, *np.multiply(1000, errors), *distances, score.perplexity, problem.score(model).perplexity],
        )
    if 4 in options.tables:
        model = strings.slra(train, rank)
        yield 4, [distance, 1000 * strings.l2_distance(model, target), problem.score(model).perplexity]


def show(name, cells):
    print(
        f"{name:<36}" + "".join(f"{cell:9.3f}" if isinstance(cell, float) else f"{cell:>9}" for cell in cells)
    )


def main():
    arguments = parser(__doc__)
    arguments.add_argument(
        "--tables", type=int, nargs="+", choices=TITLES, default=list(TITLES), help="4 is slra"
    )
    options = arguments.parse_args()
    numbers = options.problems or PAPER_PROBLEMS
    with threadpool_limits(1):
        columns = [dict(measure(Problem(options.folder, number), options)) for number in numbers]
    for table in options.tables:
        print()
        show(TITLES[table], numbers)
        rows = list(zip(*(column[table] for column in columns)))
        if table == 4:
            for name, row in zip(("l2 x 1000, spectral", "l2 x 1000, slra", "perplexity, slra"), rows):
                show(name, row)
            print(f"slra is closer to the target on {np.less(rows[1], rows[0]).sum()} of {len(numbers)}")
            continue
        for name, row in zip(PAPER[table], rows):
            published = [paper(table, name, number) for number in numbers]
            show(f"{name} (paper)", published)
            show(f"{name} (ours)", row)
            if name.startswith("perplexity"):
                show("  above the paper's, %", 100 * (np.array(row) / np.array(published, float) - 1))


if __name__ == "__main__":
    main()
