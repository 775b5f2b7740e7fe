"""What the runners share: their result, and timing a program."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from treecompress import FlatTree

#: The tree of a sentence that a peer could not parse. The scorer gives it no brackets.
NO_TREE = FlatTree((), (), ())


class PeerAbsent(Exception):
    """A peer that is not installed where the user said."""


class PeerFailed(Exception):
    """A peer that ran and gave no usable result."""


@dataclass(frozen=True)
class Run:
    """One tree for each sentence, and the CPU time (user and system, on all threads) that they took."""

    trees: list[FlatTree]
    logprobs: list[float] | None  # of each tree, as natural logs; -inf for no parse
    total_seconds: float
    startup_seconds: float  # of the same command on no sentences

    @property
    def parse_seconds(self) -> float:
        return max(self.total_seconds - self.startup_seconds, 1e-9)

    @property
    def sentences_per_second(self) -> float:
        return len(self.trees) / self.parse_seconds


@dataclass(frozen=True)
class Output:
    text: str
    cpu_seconds: float
    peak_bytes: int


def find_program(name: str, install: str | Path | None) -> str:
    """The path of a program: ``install`` itself, or ``name`` in that folder."""
    if install is None:
        raise PeerAbsent(f"{name}: absent (no path was given)")
    found = shutil.which(Path(install, name) if Path(install).is_dir() else install)
    if found is None:
        raise PeerAbsent(f"{name}: absent (no program at {install})")
    return found


def timed(command: Sequence[str | Path], text: str = "") -> Output:
    """Run a program on a text. Files stand in for pipes, so that the child can be reaped with its usage."""
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(text.encode())
        given.seek(0)
        try:
            child = subprocess.Popen(command, stdin=given, stdout=out, stderr=err)
        except OSError as error:
            raise PeerAbsent(f"{command[0]}: absent ({error.strerror})") from None
        try:
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        finally:
            child.kill()  # does nothing unless we were interrupted
        out.seek(0)
        err.seek(0)
        if child.returncode:
            said = " ".join(err.read().decode(errors="replace").split())[:300]
            raise PeerFailed(f"{command[0]} ended with status {child.returncode}: {said}")
        return Output(out.read().decode(), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
