"""Bracket scores (PARSEVAL) of parsed trees against gold trees."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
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
from .evalb import evalb
from .scores import Score, bracket_figures, f1_of, per_cent

__all__ = ["Score", "f1_of", "score"]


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
    if params is not None:
        if punctuation is not None:
            raise TreecompressError("a parameter file names its own punctuation; give one or the other")
        return evalb(gold, test, params, **reading)
    gold = read_treebank(gold, **reading)
    trees = _align(gold, read_treebank(test, keep_failures=True, **reading))
    if isinstance(punctuation, str):
        punctuation = punctuation.split()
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
    exact = per_cent((labelled == labelled[:, :1]).all(axis=1).sum(), len(labelled))
    tagging = per_cent(right_tags.sum(), scored.sum())
    figures = *bracket_figures(labelled), *bracket_figures(unlabelled), exact, tagging
    return Score(*figures, labelled, unlabelled, lengths)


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
