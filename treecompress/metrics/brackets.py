"""Bracket scores (PARSEVAL) of parsed trees against gold trees."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from operator import eq, itemgetter
from typing import Any

import numpy as np

from ..base.errors import InputError, TreecompressError
from ..base.files import PathLike
from ..models.vocabulary import canonical
from ..treebank.building import NO_PARSE
from ..treebank.cleaning import PUNCTUATION
from ..treebank.read import Source, read_treebank
from ..treebank.tree import FlatTree, Treebank


def per_cent(part: float, whole: float) -> float:
    return float(100 * part / whole) if whole else 0.0


def f1_of(counts: np.ndarray) -> float:
    """F1 in per cent from rows of (matched, gold, test). Two sets of no brackets agree fully."""
    matched, gold, test = np.reshape(counts, (-1, 3)).sum(axis=0)
    return per_cent(2 * matched, gold + test) if gold + test or not len(counts) else 100.0


@dataclass(frozen=True, eq=False)
class Score:
    """Scores in per cent, with the counts of each sentence that they come from."""

    f1: float
    precision: float
    recall: float
    unlabelled_f1: float
    unlabelled_precision: float
    unlabelled_recall: float
    exact_match: float
    tagging_accuracy: float
    counts: np.ndarray = field(repr=False)  # (sentences, 3): matched, gold and test brackets
    unlabelled_counts: np.ndarray = field(repr=False)  # the same, whatever the labels
    lengths: np.ndarray = field(repr=False)  # (sentences,): words, punctuation included
    extra: dict[str, Any] = field(default_factory=dict, repr=False)  # EVALB's further figures

    @classmethod
    def from_counts(
        cls, counts: np.ndarray, unlabelled: np.ndarray, lengths: np.ndarray, tagging: float, **extra: Any
    ) -> "Score":
        figures = []
        for table in counts, unlabelled:
            (matched, gold, test), f1 = table.sum(axis=0), f1_of(table)
            figures += [f1, per_cent(matched, test), per_cent(matched, gold)] if gold + test else [f1] * 3
        exact = per_cent((counts == counts[:, :1]).all(axis=1).sum(), len(counts))
        return cls(*figures, exact, tagging, counts, unlabelled, lengths, extra)  # type: ignore[call-arg, arg-type]

    def as_dict(self) -> dict[str, Any]:
        figures = {name: value for name, value in vars(self).items() if isinstance(value, float)}
        return figures | {"sentences": len(self.counts)} | self.extra


def score(
    gold: Source,
    test: Source,
    *,
    params: PathLike | None = None,
    punctuation: Iterable[str] | None = None,
    **reading: Any,
) -> Score:
    """Score trees against the gold trees of the same sentences.

    Words that have a ``punctuation`` tag in the gold tree are left out of the spans, the root is
    ignored, ``PRT`` equals ``ADVP``, and no sentence is dropped: a failed parse has no brackets.
    With ``params``, an EVALB parameter file, its rules hold instead. ``reading`` goes to `read_treebank`.
    """
    gold = read_treebank(gold, **reading)
    trees = _align(gold, read_treebank(test, keep_failures=True, **reading))
    ignored = PUNCTUATION if punctuation is None else frozenset(map(canonical, punctuation))

    lengths = np.array([len(tree.words) for tree in gold.flat], np.int64)
    gold_tags = list(chain.from_iterable(tree.tags for tree in gold.flat))
    scored = ~np.fromiter(map(ignored.__contains__, gold_tags), bool, len(gold_tags))
    test_tags = chain.from_iterable(tree.tags or [""] * length for tree, length in zip(trees, lengths))
    right_tags = np.fromiter(map(eq, gold_tags, test_tags), bool, len(gold_tags)) & scored

    label_ids: dict[str, int] = defaultdict(count(1).__next__, PRT=0, ADVP=0)
    position = np.concatenate([[0], np.cumsum(scored)])
    sides = [_spans(side, lengths, position, label_ids) for side in (gold.flat, trees)]
    sentences, spans, labels = (np.concatenate(column) for column in zip(*sides))
    is_test = np.arange(len(spans)) >= len(sides[0][0])
    labelled = _match(spans * len(label_ids) + labels, sentences, is_test, len(lengths))
    unlabelled = _match(spans, sentences, is_test, len(lengths))
    return Score.from_counts(labelled, unlabelled, lengths, per_cent(right_tags.sum(), scored.sum()))


def _align(gold: Treebank, test: Treebank) -> Sequence[FlatTree]:
    """The test trees, once they are known to be of the gold sentences."""
    kept: Sequence[int] = range(len(test))
    if len(test) > len(gold):  # then wordless records answer blank lines, and not sentences
        kept = [index for index in kept if test.flat[index] != NO_PARSE]
    for number, (expected, index) in enumerate(zip(gold.flat, kept), 1):
        words = test.flat[index].words
        if words and words != expected.words and (cause := _difference(expected.words, words)):
            raise _mismatch(test, index, f"sentence {number} differs from the gold one: {cause}")
    if len(kept) != len(gold):
        cause = f"has no counterpart: there are {len(gold):,} gold trees and {len(kept):,} test trees"
        if len(kept) < len(gold):
            raise _mismatch(gold, len(kept), f"gold sentence {len(kept) + 1} {cause}")
        raise _mismatch(test, kept[len(gold)], f"test sentence {len(gold) + 1} {cause}")
    return [test.flat[index] for index in kept]


def _difference(expected: Sequence[str], found: Sequence[str]) -> str:
    for number, (gold_word, word) in enumerate(zip(expected, found), 1):
        if canonical(gold_word) != canonical(word):
            return f"word {number} is {word!r}, not {gold_word!r}"
    return "" if len(found) == len(expected) else f"it has {len(found)} words, not {len(expected)}"


def _mismatch(treebank: Treebank, index: int, cause: str) -> TreecompressError:
    if not treebank.origins:
        return TreecompressError(cause)
    path, line = treebank.origins[index]
    return InputError(path, cause, line)


def _spans(
    trees: Sequence[FlatTree], lengths: np.ndarray, position: np.ndarray, label_ids: dict[str, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sentence, span and label numbers of the brackets that hold a scored word.

    ``position`` gives, for each gap between the words of the whole corpus, the scored words before it.
    """
    brackets = list(chain.from_iterable(tree.brackets for tree in trees))
    sentences = np.repeat(np.arange(len(trees)), [len(tree.brackets) for tree in trees])
    offsets = (np.cumsum(lengths) - lengths)[sentences]
    start, end = (position[offsets + np.fromiter(map(itemgetter(i), brackets), np.int64)] for i in (1, 2))
    labels = np.fromiter(map(label_ids.__getitem__, map(itemgetter(0), brackets)), np.int64)
    kept = start < end
    return sentences[kept], (start * (lengths.max(initial=0) + 1) + end - start)[kept], labels[kept]


def _match(keys: np.ndarray, sentences: np.ndarray, is_test: np.ndarray, size: int) -> np.ndarray:
    """(matched, gold, test) for each sentence. A repeated bracket matches as often as both sides have it."""
    _, first, kinds = np.unique(keys, return_index=True, return_inverse=True)
    gold, test = (np.bincount(kinds[side], minlength=len(first)) for side in (~is_test, is_test))
    columns = [np.bincount(sentences[first], column, size) for column in (np.minimum(gold, test), gold, test)]
    return np.stack(columns, axis=1).astype(np.int64)
