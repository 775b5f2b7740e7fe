"""Score the default learner on PAutomaC, beside the competition's winner and the best score of Gybels et al.

The folder also holds published.tsv, with the columns problem, target_type and winner, from Table 1 of
Verwer, Eyraud and de la Higuera (2012).
"""

import csv
import time
from statistics import mean

from strings_problems import PAPER_PROBLEMS, Problem, parser

from treecompress import strings

#: The lowest perplexity in the paper's Tables 1 to 3.
PAPER_BEST = dict(
    zip(PAPER_PROBLEMS, (80.861, 51.251, 21.700, 95.457, 38.736, 23.041, 41.527, 32.050, 10.003, 16.006))
)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--effort", type=float, default=1.0)
    options = arguments.parse_args()
    with open(options.folder / "published.tsv") as table:
        published = {int(row["problem"]): row for row in csv.DictReader(table, delimiter="\t")}
    print("problem  target     floor      ours     gap  winner's   paper's best  states  CPU s  stopped")
    ours, winners, seconds, wins = [], [], [], []
    for number in options.problems or published:
        problem, started = Problem(options.folder, number), time.process_time()
        model = strings.learn(
            problem.train(), random_state=options.seed, n_jobs=options.jobs, effort=options.effort
        )
        seconds.append(time.process_time() - started)
        result = problem.score(model)
        ours.append(result.perplexity - result.floor)
        winners.append(float(published[number]["winner"]) - result.floor)
        if number in PAPER_BEST:
            wins.append(result.perplexity < PAPER_BEST[number])
        print(
            f"{number:7}  {published[number]['target_type']:6} {result.floor:9.4f} {result.perplexity:9.4f}"
            f" {ours[-1]:7.4f} {winners[-1]:9.4f} {PAPER_BEST.get(number, ''):14} {model.states:7}"
            f" {seconds[-1]:6.0f}  {model.details['stopped']}",
            flush=True,
        )
    print(f"mean gap to the floor: ours {mean(ours):.4f}, the winner's {mean(winners):.4f}")
    print(f"below the winner on {sum(map(float.__lt__, ours, winners))} of {len(ours)}")
    print(f"below the paper's best on {sum(wins)} of {len(wins)}")
    print(f"CPU seconds a problem: mean {mean(seconds):.0f}, most {max(seconds):.0f}")


if __name__ == "__main__":
    main()
