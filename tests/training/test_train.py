import itertools
import logging

import nltk
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecompress as tc
from treecompress.training import train as training
from treecompress.training.em import Learner
from treecompress.training.forest import Skeleton
from treecompress.training.latent import Latent
from treecompress.training.passes import Tallies, expect
from treecompress.training.words import WordCounts

TREES = ["(S (NP (N a)) (V b) (N c))", "(S (N c) (V b))", "(NP (N a) (N a))"]


def split_grammar(seed):
    trees = [tc.from_brackets(f"(ROOT {line})") for line in TREES * 12]
    return Latent.unsplit(Skeleton(trees, WordCounts(trees), "left")).split(np.random.default_rng(seed), 0.9)


@given(st.integers(0, 1000), st.integers(0, 2))
def test_expected_counts_are_sums_over_every_assignment_of_substates(seed, tree):
    grammar = split_grammar(seed)
    forest, weights = grammar.skeleton.forest, Learner(grammar, grammar.skeleton.trees)._weights()
    nodes = forest.nodes[forest.first[tree] : forest.first[tree + 1]]
    row_of = {tuple(row): index for index, row in enumerate(grammar.rows.tolist())}
    rules, words, total = np.zeros(grammar.rule_counts.shape), np.zeros(grammar.word_counts.shape), 0
    for states in itertools.product([0], *(range(grammar.sizes[symbol]) for symbol in nodes[:, 0])):
        places = [
            (words, weights.emissions, ~block, state)
            if block < 0
            else (rules, weights.rules, row_of[block, states[left], states[right]], state)
            for (_, block, left, right), state in zip(nodes.tolist(), states[1:])
        ]
        weight = np.prod([float(table[row, state]) for _, table, row, state in places])
        total += weight
        for counts, _, row, state in places:
            counts[row, state] += weight
    tallies = Tallies(
        np.zeros_like(grammar.rule_counts), np.zeros_like(grammar.word_counts), np.zeros((0, 0))
    )
    assert expect(weights, forest, np.array([tree]), tallies, True) == pytest.approx(np.log(total), abs=1e-5)
    np.testing.assert_allclose(tallies.rules, rules / total, atol=1e-3)
    np.testing.assert_allclose(tallies.words, words / total, atol=1e-3)


def test_merging_every_split_gives_the_counts_back():
    unsplit = Latent.unsplit(split_grammar(0).skeleton)
    split = unsplit.split(np.random.default_rng(0), 0)
    merged = split.merge(np.ones((len(split.sizes), split.width // 2), bool))
    assert split.sizes.max() == 2
    np.testing.assert_array_equal(merged.rule_counts, unsplit.rule_counts)
    np.testing.assert_array_equal(merged.word_counts, unsplit.word_counts)


def test_a_trained_grammar_is_proper_and_beats_the_plain_one(latent, plain, dev_trees):
    assert tc.total_mass(latent) == pytest.approx(1)
    after, before = (tc.evaluate(model, dev_trees) for model in (latent, plain))
    assert after["f1"] > before["f1"] + 2
    assert after["perplexity"] < before["perplexity"]


def test_held_out_trees_stop_training_when_there_is_nothing_to_learn():
    rng = np.random.default_rng(0)
    pairs = rng.choice(list("abcde"), (2000, 2))
    model = tc.train([nltk.Tree.fromstring(f"(S (A {one}) (B {other}))") for one, other in pairs], members=1)
    assert model.members[0].states <= 7


def test_a_treebank_too_small_to_hold_trees_out_is_still_trained():
    model = tc.train([nltk.Tree.fromstring(line) for line in TREES], members=1)
    assert tc.Parser(model).parse_batch([["a", "b", "c"]])[0].brackets == f"(ROOT {TREES[0]})"


def test_an_interrupted_run_resumes_to_the_same_bytes(train_trees, tmp_path, monkeypatch, caplog):
    trees, options = train_trees[:300], {"members": 2, "max_rounds": 2}
    tc.train(trees, n_jobs=2, **options).save(tmp_path / "whole.npz")
    rounds, real = itertools.count(), training.split_and_merge

    def interrupted(*arguments):
        if next(rounds) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(training, "split_and_merge", interrupted)
    with pytest.raises(KeyboardInterrupt):
        training.train_to_file(trees, tmp_path / "resumed.npz", n_jobs=1, **options)
    assert not (tmp_path / "resumed.npz").exists()
    with caplog.at_level(logging.INFO, "treecompress"):
        training.train_to_file(trees, tmp_path / "resumed.npz", n_jobs=1, **options)
    assert next(rounds) == 5  # only the lost round was done again
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed.npz", "whole.npz"]
    assert (tmp_path / "resumed.npz").read_bytes() == (tmp_path / "whole.npz").read_bytes()


def test_a_checkpoint_of_other_trees_is_not_used(train_trees, tmp_path):
    options = {"members": 1, "max_rounds": 1}
    tc.train(train_trees[:100], checkpoint=tmp_path, **options)
    after, fresh = (
        tc.train(train_trees[100:200], checkpoint=folder, **options) for folder in (tmp_path, None)
    )
    np.testing.assert_array_equal(after.members[0].transitions.weight, fresh.members[0].transitions.weight)


def test_dev_trees_pick_the_size_but_teach_nothing(train_trees, dev_trees):
    model = tc.train(train_trees[:200], dev=dev_trees, members=1, max_rounds=1)
    assert set(model.vocabulary.words) == {word for words in train_trees[:200].sentences for word in words}
    with pytest.raises(tc.TreecompressError, match="same scheme"):
        tc.train(train_trees[:200], dev=[nltk.Tree.fromstring("(Q (R a))")])
