"""Parsing on a local Dask cluster: two workers against one, by the wall clock of the whole command.

python -m eval.cluster MODEL TREEBANK

It needs two idle cores. The text is the treebank's sentences of up to 40 words, repeated until one
process would take about --seconds over it.
"""

import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
from distributed import LocalCluster

import treecompress as tc


def timed_parse(*arguments: object) -> tuple[bytes, float]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "treecompress", "-q", "parse", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout, time.perf_counter() - start


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True))
@click.argument("treebank", type=click.Path(exists=True))
@click.option("--seconds", default=40.0)
def main(model: str, treebank: str, seconds: float) -> None:
    dev = tc.read_treebank(treebank).up_to(40)
    lines, parser = [" ".join(words) + "\n" for words in dev.sentences], tc.Parser(model, n_jobs=1)
    parser.parse_batch(dev.sentences[:5])
    start = time.perf_counter()
    parser.parse_batch(dev.sentences)
    copies = math.ceil(seconds / (time.perf_counter() - start))
    with tempfile.TemporaryDirectory() as folder:
        text, short = Path(folder, "text"), Path(folder, "short")
        text.write_text("".join(lines) * copies, "utf-8")
        short.write_text(min(lines, key=len) * 5000, "utf-8")
        expected, alone = timed_parse(model, text, "--jobs", 1)
        print(f"{len(lines) * copies:,} sentences; one process: {alone:.1f} s", flush=True)
        times = {}
        for workers in 1, 2:
            quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
            with LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs=quiet,
            ) as cluster:
                timed_parse(
                    model, short, "--scheduler", cluster.scheduler_address
                )  # workers load the kernels
                output, times[workers] = timed_parse(model, text, "--scheduler", cluster.scheduler_address)
            print(f"workers: {workers}, {times[workers]:.1f} s, same bytes: {output == expected}", flush=True)
    print(f"two workers give {times[1] / times[2]:.2f} times one")


if __name__ == "__main__":
    main()
