import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from treecompress.strings import passes
from treecompress.strings.families import complexity, maximise
from treecompress.strings.sample import Sample
from treecompress.strings.search import merge_states

samples = st.lists(st.text("abc", max_size=6), min_size=1, max_size=12).map(Sample.of)


def random_loop(sample, states, seed=0):
    counts = np.random.default_rng(seed).gamma(0.7, size=(len(sample.alphabet) + 1, states, states))
    return maximise(counts, tied=False)


def vectors(loop, string):
    """Unscaled forward and backward vectors at each position."""
    forward, backward = [passes.starts(loop).astype(float)], [loop[-1].sum(axis=1, dtype=float)]
    for first, last in zip(string, reversed(string)):
        forward.append(forward[-1] @ loop[first])
        backward.insert(0, loop[last] @ backward[0])
    return forward, backward


@given(samples, st.sampled_from([1, 3, 16, 20, 40]))
def test_the_trie_walk_matches_one_string_at_a_time(sample, states):
    loop = random_loop(sample, states)
    steps, first, last, logprobs = np.zeros(loop[:-1].shape), 0, 0, []
    for string, count in zip(sample.strings, sample.counts):
        forward, backward = vectors(loop, string)
        probability = forward[0] @ backward[0]
        logprobs.append(np.log(probability))
        for position, symbol in enumerate(string):
            steps[symbol] += (
                count / probability * np.outer(forward[position], backward[position + 1]) * loop[symbol]
            )
        first += count / probability * forward[0] * backward[0]
        last += count / probability * forward[-1] * backward[-1]
    result = passes.expect(loop, sample)
    np.testing.assert_allclose(result.logprobs, logprobs, rtol=1e-5)
    np.testing.assert_allclose(result.counts[:-1], steps, rtol=1e-4)
    np.testing.assert_allclose(result.counts[-1], np.outer(last, first) / sample.size, rtol=1e-4)


def test_chunks_add_up(train, monkeypatch):
    sample = Sample.of(train)
    loop = random_loop(sample, 5)
    whole = passes.expect(loop, sample)
    monkeypatch.setattr(passes, "_CHUNK", 100)
    assert passes.expect(loop, sample).counts == pytest.approx(whole.counts, rel=1e-3)


@pytest.mark.parametrize("beam", [passes.EXACT, 0.01])
def test_a_long_string_keeps_its_counts(beam):
    sample = Sample.of(["abc" * 3000])
    result = passes.expect(random_loop(sample, 20), sample, beam)
    assert result.counts.sum(axis=(1, 2)) == pytest.approx(sample.frequencies, rel=1e-3)
    assert -30000 < result.loglikelihood < -5000


def test_merge_losses_match_merging_at_each_position(train):
    sample = Sample.of(train[:40])
    loop, visits, expected = random_loop(sample, 3), np.array([1.0, 2, 5]), np.zeros((3, 3))
    for string, count in zip(sample.strings, sample.counts):
        for (forward, backward), pair in itertools.product(
            zip(*vectors(loop, string)), [[0, 1], [0, 2], [1, 2]]
        ):
            merged = forward[pair].sum() * np.average(backward[pair], weights=visits[pair])
            expected[*pair] -= count * np.log1p(
                (merged - forward[pair] @ backward[pair]) / (forward @ backward)
            )
    assert passes.merge_losses(loop, visits, sample)[0] == pytest.approx(
        expected + expected.T, abs=0.05, rel=0.02
    )


def test_merging_adds_rows_and_columns():
    assert merge_states(np.arange(9.0).reshape(1, 3, 3), [(0, 2)]).tolist() == [[[16, 8], [8, 4]]]


def test_tying_shares_moves_and_lowers_complexity():
    counts = np.random.default_rng(0).gamma(5, 100, size=(4, 3, 3))
    loop = maximise(counts, tied=True)
    moves = loop[:-1] / loop[:-1].sum(axis=2, keepdims=True)
    assert moves[0] == pytest.approx(moves[2], rel=1e-5)
    assert loop.sum(axis=(0, 2)) == pytest.approx(1, rel=1e-5)
    assert 0 < complexity(counts, tied=True) < complexity(counts, tied=False)
