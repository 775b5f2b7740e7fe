"""The cleaning rules: what becomes of one label, or of one tagged word. Every reader goes through them."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ..models.vocabulary import canonical

# What a node is. Readers and the builder of trees exchange one `Node` for each opening bracket.
PHRASE, WORD, NOTHING, METADATA, UNLABELLED, CHILDLESS, FAULT = range(7)

#: What cleaning a node can do. A node's `changes` has bit i set for entry i.
CHANGES = (
    "function tags",
    "morphological tags",
    "lemmas",
    "empty elements",
    "metadata nodes",
    "spaced words",
)
_FUNCTION, _MORPHOLOGY, _LEMMA, _EMPTY, _METADATA, _SPACED = (1 << bit for bit in range(len(CHANGES)))

#: Penn's five punctuation tags, and those of the historical corpora, Keyaki, STTS and Alpino.
PUNCTUATION = frozenset(
    {",", ".", ":", "``", "''"}
    | {'"', "'", "PU", "QUOT", "PON", "PONFP", "PUNC", "PUNCT", "PUNCQL", "PUNCQR"}
    | {"$,", "$.", "$-LRB-", "$*LRB*", "$LRB", "$[", "$LBR"}
    | {"let", "LET", "LET-LRB--RRB-", "LET[]", "punct", "Punc"}
)
_SYMBOL_TAGS = PUNCTUATION | {"SYM", "NFP", "LS", "X", "FW"}
_NUMBER_TAGS = frozenset({"NUM", "CD", "CARD", "SYM", "LS", "X", "FW"})
_PSD_METADATA = frozenset({"ID", "CODE", "METADATA", "COMMENT"})

# A category runs to the first mark of a function tag or an index. Escapes such as -LRB- hold no mark.
_CATEGORY = re.compile(r"(?:-[A-Z]+-|.)(?:-[LR][RSC]B-|[^-=;{])*", re.DOTALL)
_INDEX = re.compile(r"(?<=.)[-=]\d+$")
_SPACE = re.compile(r"\s+", re.ASCII)


class Node(NamedTuple):
    """An opening bracket, and all that stands between it and the next one."""

    kind: int
    label: str = ""  # for a fault, its cause
    word: str = ""
    closes: int = 0  # how many phrases end here
    changes: int = 0


@dataclass(frozen=True)
class Rules:
    """The conventions of one file."""

    psd: bool = False
    lemma_separator: str = ""
    keep_morphology: bool = True
    keep_function_tags: bool = False
    drop_labels: frozenset[str] = frozenset()
    _labels: dict[tuple[str, bool], tuple[str, int]] = field(default_factory=dict, compare=False)

    def phrase(self, raw: str) -> Node:
        if not raw:
            return Node(UNLABELLED)
        label, changes = self._label(raw, False)
        return (
            Node(METADATA, changes=_METADATA) if self._drops(label) else Node(PHRASE, label, "", 0, changes)
        )

    def leaf(self, raw_tag: str, word: str, closes: int = 0) -> Node:
        tag, changes = self._label(raw_tag, True)
        if tag == "-NONE-" or (self.psd and word[0] in "*0" and self._is_empty(tag, word)):
            return Node(NOTHING, "", "", closes, _EMPTY)
        if self._drops(tag):
            return Node(NOTHING, "", "", closes, _METADATA)
        if self.lemma_separator and (bare := strip_lemma(word, self.lemma_separator)) != word:
            word, changes = bare, changes | _LEMMA
        if not (word.isascii() and word.isalnum()):
            word, spaces = _SPACE.subn("\xa0", canonical(word))
            changes |= _SPACED if spaces else 0
        return Node(WORD, tag, word, closes, changes)

    def childless(self, raw: str, closes: int) -> Node:
        label = self._label(raw, False)[0] if raw else ""
        if self._drops(label) or (self.psd and label == "META"):
            return Node(NOTHING, "", "", closes, _METADATA)
        return Node(CHILDLESS, raw, "", closes)

    def _drops(self, label: str) -> bool:
        return label in self.drop_labels or (self.psd and label in _PSD_METADATA)

    def _is_empty(self, tag: str, word: str) -> bool:
        """Whether a .psd leaf is a trace or a null word. Those have no lemma, and a star is no symbol."""
        word, category = _INDEX.sub("", word), re.split(r"(?<=.)[-^]", tag)[0]
        if word[0] == "0":
            return word == "0" and category not in _NUMBER_TAGS
        if category in _SYMBOL_TAGS and not word.strip("*"):
            return False
        return not re.fullmatch(r"\*+[-=]\*+|\*.*=.+", word)

    def _label(self, raw: str, is_tag: bool) -> tuple[str, int]:
        if (raw, is_tag) not in self._labels:
            self._labels[raw, is_tag] = self._clean_label(raw, is_tag)
        return self._labels[raw, is_tag]

    def _clean_label(self, raw: str, is_tag: bool) -> tuple[str, int]:
        whole = _SPACE.sub("_", canonical(raw.strip() or raw))
        # Some .psd corpora write case after a hyphen (N-D), so there a tag's hyphen is morphology.
        if self.keep_function_tags or (is_tag and self.psd and self.keep_morphology):
            label = _INDEX.sub("", _INDEX.sub("", whole))
        else:
            label = whole if not whole.strip("-") else _CATEGORY.match(whole)[0]  # type: ignore[index]
        changes = _FUNCTION if label != whole else 0
        if not self.keep_morphology and (plain := re.sub(r"(?<=.)(?:\^|##)[^-]*", "", label)) != label:
            return plain, changes | _MORPHOLOGY
        return label, changes


def strip_lemma(leaf: str, separator: str) -> str:
    """The word of ``word=lemma``. Both halves may hold the separator, so the middle one counts."""
    if leaf.count(separator) == 1:
        return leaf.partition(separator)[0] or leaf
    if re.fullmatch("-[LR][RSC]B-", leaf):
        return leaf
    places = [found.start() for found in re.finditer(re.escape(separator), leaf)]
    middle = [place for place in places[(len(places) - 1) // 2 : len(places) // 2 + 1] if place]
    return leaf[: min(middle, key=lambda place: abs(2 * place + 1 - len(leaf)))] if middle else leaf
