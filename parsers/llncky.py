"""Mark Johnson's exhaustive Viterbi CKY parser."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .counts import read_counts
from .peer import NO_TREE, Run, find_program, timed


def parse(install: str | Path | None, grammar: Path, sentences: Sequence[Sequence[str]]) -> Run:
    program, counts = find_program("llncky", install), read_counts(grammar)
    lines = [f"{count!r} {parent} --> {' '.join(children)}\n" for count, parent, children in counts.rules]
    # llncky puts underscores round each word that it reads.
    lines += [
        f"{count!r} {tag} --> _{word}_\n" for word, tags in counts.lexicon.items() for tag, count in tags
    ]
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder, "grammar")
        rules.write_text("".join(lines))
        command = [program, "-m", "0", "-", rules]
        startup = timed(command)
        output = timed(command, "".join(" ".join(counts.encode(sentence)) + "\n" for sentence in sentences))
    answers = [line.split("\t") for line in output.text.splitlines()]
    logprobs = [float(logprob) for logprob, _ in answers]
    trees = [
        counts.decode(tree, sentence) if math.isfinite(logprob) else NO_TREE
        for (_, tree), logprob, sentence in zip(answers, logprobs, sentences)
    ]
    return Run(trees, logprobs, output.cpu_seconds, startup.cpu_seconds)
