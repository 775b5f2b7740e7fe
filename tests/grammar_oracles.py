"""Grammars from strings, and plain ways to compare models by the trees that they show."""

import itertools
from collections import Counter

import numpy as np

from tests.oracles import derivations, plain_weight, shapes
from treecompress.formats.nltk_text import read_pcfg


def grammar(text):
    """A model from NLTK's notation, in which a semicolon is a line break."""
    return read_pcfg(text.replace("; ", "\n"), "test.pcfg")


def sentences(model, longest):
    names = [model.vocabulary.name(index) for index in range(len(model.vocabulary))]
    return [list(words) for size in range(1, longest + 1) for words in itertools.product(names, repeat=size)]


def sentence_weight(model, words):
    trees = list(shapes(model.vocabulary.encode(words)))
    return np.mean([sum(plain_weight(member, tree) for tree in trees) for member in model.members])


def bracketed(model, nodes, words):
    """The text of a preorder tuple of (label, start, end)."""
    parts, closers = [], Counter()
    for label, start, end in nodes:
        parts += [f"({name}" for name in model.labels[label]]
        closers[end] += len(model.labels[label])
        if end - start == 1:
            parts.append(words[start] + ")" * closers.pop(end))
    text = " ".join(parts)
    return text if model.root_label is None else f"({model.root_label} {text})"


def shown_trees(model, words, viterbi=False):
    """The weight of each tree as a user sees it: summed over its derivations, or that of the best."""
    trees = Counter()
    for member in model.members:
        for nodes, weight in derivations(member, model.vocabulary.encode(words), viterbi).items():
            text, share = bracketed(model, nodes, words), weight / len(model.members)
            trees[text] = max(trees[text], share) if viterbi else trees[text] + share
    return dict(trees)
