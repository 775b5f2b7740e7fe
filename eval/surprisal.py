"""The CPU time of surprisal against that of unpruned parsing, on one core; and of sampling and k-best.

python -m eval.surprisal MODEL TREEBANK
"""

import time
from collections.abc import Callable

import click
from threadpoolctl import threadpool_limits

import treecompress as tc


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


@click.command(help=__doc__)
@click.argument("model_path", metavar="MODEL")
@click.argument("treebank")
@click.option("--max-length", default=40)
@click.option("--repeats", default=3, help="The least time of these is taken.")
def main(model_path: str, treebank: str, max_length: int, repeats: int) -> None:
    model = tc.load(model_path)
    sentences = [list(words) for words in tc.read_treebank(treebank).up_to(max_length).sentences]

    def kbest(some: list[list[str]]) -> object:
        parser = tc.KBestParser(model)
        return [parser.kbest(words, 50) for words in some]

    # Each starts from the loaded model, so its own tables are part of its time.
    jobs: dict[str, tuple[Callable[[list[list[str]]], object], list[list[str]]]] = {
        "parse": (lambda some: tc.Parser(model, prune=False, n_jobs=1).parse_batch(some), sentences),
        "surprisal": (lambda some: list(tc.surprisal(model, some)), sentences),
        "sample": (lambda some: tc.sample(model, len(some), 0), sentences),
        "50-best": (kbest, sentences[::10]),
    }
    rates = dict.fromkeys(jobs, 0.0)
    with threadpool_limits(1):
        for job, some in jobs.values():  # compile the kernels
            job(some[:2])
        for _ in range(repeats):
            for name, (job, some) in jobs.items():
                rates[name] = max(rates[name], len(some) / seconds(lambda job=job, some=some: job(some)))
    for name, rate in rates.items():
        click.echo(f"{name:10}{rate:8.0f} sentences/s{rates['parse'] / rate:8.2f} times the cost of parsing")


if __name__ == "__main__":
    main()
