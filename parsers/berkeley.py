"""The Berkeley parser (Petrov et al. 2006), with its default decoding and training."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from treecompress import Treebank, escape, from_brackets, write_treebank

from .peer import Output, PeerAbsent, PeerFailed, Run, find_program, timed


def _java(jar: str | Path | None, main: str) -> list[str | Path]:
    if jar is None or not Path(jar).is_file():
        raise PeerAbsent(f"berkeley: absent ({f'no jar at {jar}' if jar else 'no path was given'})")
    # Parallel collector threads would add CPU time that is no part of parsing.
    options = ["-XX:+UseSerialGC", "-Dfile.encoding=UTF-8"]
    return [find_program("java", "java"), *options, "-cp", jar, f"edu.berkeley.nlp.PCFGLA.{main}"]


def parse(jar: str | Path | None, grammar: Path, sentences: Sequence[Sequence[str]]) -> Run:
    longest = max(map(len, sentences), default=0)
    command = [*_java(jar, "BerkeleyParser"), "-gr", grammar, "-maxLength", str(max(longest + 1, 200))]
    startup = timed(command)
    output = timed(command, "".join(escape(" ".join(sentence)) + "\n" for sentence in sentences))
    trees = [from_brackets(line) for line in output.text.split("\n")[:-1]]
    return Run(trees, None, output.cpu_seconds, startup.cpu_seconds)


def train(
    jar: str | Path | None, treebank: Treebank | str | Path, grammar: str | Path, cycles: int = 5
) -> Output:
    """Train a grammar by so many split-merge cycles. The result has the CPU time and the peak memory."""
    command = _java(jar, "GrammarTrainer")
    with tempfile.TemporaryDirectory() as folder:
        trees, trained = Path(folder, "train.mrg"), Path(folder, "trained.gr")
        write_treebank(treebank, trees)
        options = ["-path", trees, "-treebank", "SINGLEFILE", "-SMcycles", str(cycles), "-out", trained]
        output = timed([*command, *options])
        if not trained.is_file():
            raise PeerFailed("berkeley wrote no grammar")
        Path(grammar).write_bytes(trained.read_bytes())
    return output
