"""The grammar of counts that the Viterbi peers share, read apart from the library that they check."""

import gzip
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from treecompress import FlatTree, from_brackets

UNKNOWN_WORD = "UNK"


@dataclass(frozen=True)
class CountGrammar:
    """Symbols are renamed ``S0, S1, ...`` and words ``w0, w1, ...``, so no peer's quoting can alter them.

    ``S0`` is the start symbol, and its rules come first.
    """

    rules: list[tuple[float, str, tuple[str, ...]]]  # count, parent, children
    lexicon: dict[str, list[tuple[str, float]]]  # word: its tags and their counts
    labels: dict[str, str]  # from new name to label
    words: dict[str, str]  # from word to new name

    def encode(self, sentence: Sequence[str]) -> list[str]:
        unknown = self.words.get(UNKNOWN_WORD, "unseen")
        return [self.words.get(word, unknown) for word in sentence]

    def decode(self, line: str, sentence: Sequence[str]) -> FlatTree:
        """A peer's tree with the grammar's labels and the sentence's own words."""
        tree = from_brackets(line)
        brackets = [(self.labels[name], start, end) for name, start, end in tree.brackets]
        if brackets and brackets[0][0] in ("ROOT", "TOP", "VROOT"):
            del brackets[0]
        return FlatTree(tuple(sentence), tuple(self.labels[tag] for tag in tree.tags), tuple(brackets))

    def totals(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for count, parent, _ in self.rules:
            totals[parent] += count
        for entries in self.lexicon.values():
            totals.update(dict(entries))
        return totals


def read_counts(grammar: Path) -> CountGrammar:
    """Read ``NAME.gram``, ``NAME.lex`` and, if there is one, ``NAME.start``. Each may be gzipped."""
    stem = grammar.with_name(grammar.name.removesuffix(".gz").removesuffix(".gram"))
    rules = [line.split() for line in _lines(stem, ".gram")]
    starts = _lines(stem, ".start") if list(stem.parent.glob(stem.name + ".start*")) else []
    start = starts[0].split()[0] if starts else rules[0][1]
    names = {start: "S0"}

    def rename(label: str) -> str:
        return names.setdefault(label, f"S{len(names)}")

    rules.sort(key=lambda rule: rule[1] != start)
    renamed = [(float(count), rename(parent), tuple(map(rename, rest))) for count, parent, *rest in rules]
    words, lexicon = {}, {}
    for line in _lines(stem, ".lex"):
        word, *entries = line.split("\t")
        fields = " ".join(entries).split()
        words[word] = f"w{len(lexicon)}"
        lexicon[words[word]] = list(zip(map(rename, fields[::2]), map(float, fields[1::2])))
    return CountGrammar(renamed, lexicon, {name: label for label, name in names.items()}, words)


def _lines(stem: Path, ending: str) -> list[str]:
    plain, zipped = Path(f"{stem}{ending}"), Path(f"{stem}{ending}.gz")
    data = gzip.decompress(zipped.read_bytes()) if zipped.exists() else plain.read_bytes()
    return [line.decode() for line in data.splitlines() if line.strip()]


def unbinarise(tree: FlatTree) -> FlatTree:
    """For scoring: drop a grammar's ``@`` helper symbols, and spell out its ``A+B`` unary chains."""
    brackets = [
        (part, start, end)
        for label, start, end in tree.brackets
        if not label.startswith("@")
        for part in label.split("+")
    ]
    chains = [tag.split("+") for tag in tree.tags]
    brackets += [(part, at, at + 1) for at, chain in enumerate(chains) for part in chain[:-1]]
    brackets.sort(key=lambda bracket: (bracket[1], -bracket[2]))
    return FlatTree(tree.words, tuple(chain[-1] for chain in chains), tuple(brackets))
