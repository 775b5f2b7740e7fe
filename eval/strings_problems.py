"""PAutomaC's problems, for the other ``strings_*`` scripts."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from treecompress import strings

#: The problems of Gybels, Denis and Habrard (2014).
PAPER_PROBLEMS = (4, 7, 12, 20, 24, 30, 31, 33, 39, 42)


@dataclass(frozen=True)
class Problem:
    folder: Path
    number: int

    def _file(self, ending):
        plain = self.folder / f"{self.number}.pautomac{ending}"
        return plain if plain.exists() else plain.with_name(f"{plain.name}.gz")

    def train(self):
        return strings.read_strings(self._file(".train"))

    def target(self):
        return strings.load(self._file("_model.txt"))

    def score(self, model):
        test, solution = self._file(".test"), self._file("_solution.txt")
        return strings.score(model, strings.read_strings(test), strings.read_solution(solution))


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("folder", type=Path, help="the competition's files, gzipped or not")
    arguments.add_argument("--problems", type=int, nargs="+", metavar="N")
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--jobs", type=int, default=-1)
    return arguments
