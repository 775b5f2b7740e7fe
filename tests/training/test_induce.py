import math

import nltk
import pytest

import treecompress as tc


def treebank(*lines):
    return [nltk.Tree.fromstring(line) for line in lines]


@pytest.mark.parametrize("orders", [{}, {"markov_h": 2, "markov_v": 1}])
def test_the_grammar_is_proper_and_parses_in_the_treebanks_labels(train_trees, dev_trees, orders):
    model = tc.induce(train_trees, **orders)
    assert tc.total_mass(model) == pytest.approx(1)
    parses = tc.Parser(model).parse_batch(dev_trees.sentences)
    assert tc.score(dev_trees, [parse.flat for parse in parses]).f1 > 75
    seen = {label for tree in train_trees.flat for label, _, _ in tree.brackets}
    assert {label for parse in parses for label, _, _ in parse.flat.brackets} <= seen


def test_rule_weights_are_relative_frequencies():
    model = tc.induce(treebank(*["(S (A a) (B b))"] * 300, *["(S (B b) (A a))"] * 100))
    first, second = tc.Parser(model).logprobs([["a", "b"], ["b", "a"]])
    assert math.exp(first - second) == pytest.approx(3, rel=1e-3)


def test_a_treebank_of_one_word_makes_a_grammar():
    parse = tc.Parser(tc.induce(treebank("(NP (N a))"))).parse_batch([["b"], ["a", "a"]])
    assert [(each.brackets, each.status) for each in parse] == [
        ("(ROOT (NP (N b)))", "ok"),
        ("(ROOT (N a) (N a))", "fallback"),
    ]


@pytest.mark.parametrize(
    ("stems", "noun", "verb"),
    [("bdfgklmp", "ung", "ieren"), ("бвгдклмп", "ость", "ать"), ("山川田中本木水火", "さ", "る")],
)
def test_unknown_words_are_tagged_by_the_suffixes_of_rare_ones(stems, noun, verb):
    lines = [
        f"(X ({tag} {a + b + ending}))"
        for a in stems
        for b in stems
        for tag, ending in (("N", noun), ("V", verb))
    ]
    parser = tc.Parser(tc.induce(treebank(*lines)))
    assert [parser.parse_one([stems[:4] + ending]).pos()[0][1] for ending in (noun, verb)] == ["N", "V"]


def test_other_spellings_of_a_word_parse_alike_and_come_out_as_typed():
    parser = tc.Parser(tc.induce(treebank(*["(S (N café) (P -LRB-) (V run))"] * 9, "(S (V go) (P x) (N y))")))
    clean, typed = parser.parse_batch([["café", "-LRB-", "run"], ["cafe\u0301", "(", "run"]])
    assert typed.logprob == clean.logprob
    assert typed.brackets == "(ROOT (S (N cafe\u0301) (P -LRB-) (V run)))"
    assert typed.tree.leaves() == ["cafe\u0301", "(", "run"]
