"""Reading speed against ``nltk.Tree.fromstring``, and growth of time and memory with size.

python -m eval.reading DATA
"""

import gzip
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import nltk

from corpora.splits import CORPORA, SPLITS, split_path
from treecompress import read_treebank

_GROWTH = """
import resource, sys, time
from treecompress import read_treebank
started = time.process_time()
words = read_treebank(sys.argv[1]).n_words
print(words, time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def whole_corpus(data: Path, name: str) -> bytes:
    paths = [split_path(data, name, split) for split in SPLITS]
    return b"".join(
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in paths
    )


def records(text: str) -> list[str]:
    """The text of each tree. Cutting is not timed, as NLTK has no part in it."""
    return ["(" + record for record in ("\n" + text).split("\n(")[1:]]


def least_seconds(jobs: list[Callable[[], object]], repeats: int) -> list[float]:
    """The least CPU time of each job, the jobs taking turns."""
    seconds: list[list[float]] = [[] for _ in jobs]
    for _ in range(repeats):
        for job, times in zip(jobs, seconds):
            started = time.process_time()
            result = job()
            times.append(time.process_time() - started)
            del result
    return [min(times) for times in seconds]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--repeats", default=3)
def main(data: Path, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "corpus")
        # First, because a child's peak memory starts from its parent's.
        click.echo("copies of CRAFT\twords\tCPU s\tpeak MB")
        for copies in 1, 10:
            with path.open("wb") as stream:
                stream.writelines([whole_corpus(data, "craft")] * copies)
            answer = subprocess.check_output([sys.executable, "-c", _GROWTH, path], text=True).split()
            click.echo(f"{copies}\t{int(answer[0]):,}\t{float(answer[1]):.2f}\t{float(answer[2]):.0f}")

        click.echo("\ncorpus\tours, s\tNLTK, s\tratio")
        for name in CORPORA:
            path.write_bytes(whole_corpus(data, name))
            texts = records(path.read_text("utf-8"))
            jobs = [lambda: read_treebank(path), lambda texts=texts: list(map(nltk.Tree.fromstring, texts))]
            ours, theirs = least_seconds(jobs, repeats)
            click.echo(f"{name}\t{ours:.2f}\t{theirs:.2f}\t{theirs / ours:.1f}")


if __name__ == "__main__":
    main()
