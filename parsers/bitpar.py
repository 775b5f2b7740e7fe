"""Helmut Schmid's BitPar. It rescales lexical scores, so its probabilities are not the grammar's."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from .counts import read_counts
from .peer import NO_TREE, Run, find_program, timed


def parse(install: str | Path | None, grammar: Path, sentences: Sequence[Sequence[str]]) -> Run:
    program, counts = find_program("bitpar", install), read_counts(grammar)
    with tempfile.TemporaryDirectory() as folder:
        rules, lexicon = Path(folder, "rules"), Path(folder, "lexicon")
        rules.write_text(
            "".join(f"{count!r} {parent} {' '.join(rest)}\n" for count, parent, rest in counts.rules)
        )
        entries = [
            [word, *(f"{tag} {count!r}" for tag, count in tags)] for word, tags in counts.lexicon.items()
        ]
        lexicon.write_text("".join("\t".join(entry) + "\n" for entry in entries))
        command = [program, "-q", "-v", "-s", "S0", rules, lexicon]
        startup = timed(command)
        output = timed(
            command, "".join("\n".join(counts.encode(sentence)) + "\n\n" for sentence in sentences)
        )
    trees = [
        counts.decode(line, sentence) if line.startswith("(") else NO_TREE
        for line, sentence in zip(filter(None, output.text.splitlines()), sentences)
    ]
    return Run(trees, None, output.cpu_seconds, startup.cpu_seconds)
