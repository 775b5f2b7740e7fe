from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from treecompress import strings
from treecompress.base.errors import LimitError
from treecompress.strings import WFA
from treecompress.strings.hankel import STATISTICS, Hankel
from treecompress.strings.sample import Sample
from treecompress.strings.slra import squared_distance


def occurrences(sample, word, statistic):
    def within(string):
        if statistic == "substring":
            return sum(string[start : start + len(word)] == word for start in range(len(string) + 1))
        return (string if statistic == "string" else string[: len(word)]) == word

    return np.dot(list(map(within, sample.strings)), sample.counts) / sample.size


@given(
    st.lists(st.text("ab", max_size=5), min_size=1, max_size=10),
    st.sampled_from(STATISTICS),
    st.integers(1, 9),
)
def test_hankel_entries_are_counts(texts, statistic, size):
    sample = Sample.of(texts)
    hankel = Hankel.of(sample, statistic, size)
    rows, columns = hankel.prefixes.strings(), hankel.suffixes.strings()
    shifted = hankel.shifted(np.eye(len(rows)), np.eye(len(columns)), len(sample.alphabet))
    middles = [(), *((symbol,) for symbol in range(len(sample.alphabet)))]
    for middle, block in zip(middles, [hankel.block().toarray(), *shifted]):
        expected = [
            [occurrences(sample, row + middle + column, statistic) for column in columns] for row in rows
        ]
        np.testing.assert_allclose(block, expected)
    assert len(set(rows)) == len(rows) <= size


def test_the_basis_is_the_commonest_strings():
    sample = Sample.of(["ab"] * 5 + ["ba"] * 2 + ["b"])
    hankel = Hankel.of(sample, "string", 3)
    assert hankel.prefixes.strings() == [(), (0,), (0, 1)]
    assert hankel.suffixes.strings() == [(), (1,), (0, 1)]
    assert Hankel.of(sample, "string", None, 1).prefixes.strings() == [(), (0,), (1,)]


@pytest.mark.parametrize("statistic", STATISTICS)
def test_full_rank_reproduces_the_sample(statistic):
    model = strings.spectral(["", "ab", "ab", "ba", "abb"], 50, statistic=statistic)
    assert model.weights(["", "ab", "ba", "abb", "a", "bb"]) == pytest.approx(
        [0.2, 0.4, 0.2, 0.2, 0, 0], abs=1e-9
    )


@pytest.mark.parametrize("statistic", STATISTICS)
def test_held_out_strings_find_the_rank(target, train, statistic):
    model = strings.spectral(train, statistic=statistic, basis_size=30)
    assert 2 <= model.states <= (8 if statistic == "substring" else 2)
    assert strings.l2_distance(model, target) < 0.02


def rotation():
    """Figure 3: p(a^n) = lambda rho^n (cos n alpha - sin n alpha + sqrt 2), rho = 0.5, cos alpha = 0.6."""
    arrays = [1, 1, 1], [0.5 * np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])], np.array([1, 0, 2**0.5])
    scale = 1 / WFA.from_arrays(*arrays).total_mass()
    return scale, WFA.from_arrays(*arrays[:2], scale * arrays[2], "a")


def test_the_rotation_example_of_figure_4():
    scale, model = rotation()
    assert scale == pytest.approx(0.3040, abs=1e-4)
    forms = list(islice(strings.prefix_forms(model), 4))
    assert [form.automaton.states for form in forms] == [3, 4, 5, 6]
    assert [form.negative_weight for form in forms] == pytest.approx(
        [-1.793, -0.358, -0.082, -0.024], abs=1e-3
    )
    powers, angle = np.arange(12), np.arccos(0.6)
    series = scale * 0.5**powers * (np.cos(powers * angle) - np.sin(powers * angle) + 2**0.5)
    assert forms[-1].automaton.weights(["a" * power for power in powers]) == pytest.approx(series)


def test_prefix_forms_are_equivalent_and_normalised(train, words):
    model, short = strings.spectral(train, 4), words("ab", 4)
    forms = list(islice(strings.prefix_forms(model), 5))
    assert len(forms) == 5
    for form in forms:
        assert all(prefix[:-1] in form.prefixes for prefix in form.prefixes)
        assert form.automaton.weights(short) == pytest.approx(
            model.weights(short) / model.total_mass(), rel=1e-5
        )
        for automaton in form.automaton, form.probabilistic():
            assert automaton.matrices.sum(axis=(0, 2)) + automaton.final == pytest.approx(1)
        assert form.probabilistic().matrices.min() >= 0


def test_the_basis_has_the_largest_volume(target):
    # The residual of "b" is parallel to that of the empty string.
    assert next(strings.prefix_forms(target)).prefixes == ((), ("a",))


def test_structured_approximation_is_nearer_than_the_truth_and_has_the_rank():
    truth = 0.9 ** np.arange(11) + (-0.6) ** np.arange(11)
    noisy = truth + np.random.default_rng(0).normal(scale=0.01, size=11)
    structure = np.add.outer(range(6), range(6))
    nearest = strings.structured_low_rank(noisy, structure, 2)
    assert np.linalg.svd(nearest[structure])[1][2] < 1e-6
    assert np.linalg.norm(nearest - noisy) < np.linalg.norm(truth - noisy) > np.linalg.norm(nearest - truth)


def test_the_block_is_written_back(target, train):
    block = strings.approximate_block(train, 2, 7)
    counts = dict(zip(block.sample.strings, block.sample.counts / len(train)))
    written = [counts[tuple(map("ab".index, string))] for string in block.strings]
    assert written == pytest.approx(block.approximation)
    truth = target.weights(block.strings)
    assert np.linalg.norm(block.approximation - truth) < np.linalg.norm(block.frequencies - truth)
    assert strings.l2_distance(strings.slra_block(train, 2, block_size=7), strings.spectral(train, 2)) > 1e-5
    with pytest.raises(LimitError, match="at most 48"):
        strings.slra_block(train, 60)


def test_the_whole_matrix_objective_and_its_gradient(signed, words):
    model, sample = signed(0, alphabet="abc", scale=0.15), Sample.of(["", "ab", "ab", "bba"])
    weights, short = np.concatenate([model.initial, model.matrices.ravel(), model.final]), words("abc", 8)
    frequencies = np.array([{"": 0.25, "ab": 0.5, "bba": 0.25}.get("".join(word), 0) for word in short])
    value, gradient = squared_distance(weights, 3, sample)
    assert value == pytest.approx(((model.weights(short) - frequencies) ** 2).sum())
    assert gradient == pytest.approx(
        approx_fprime(weights, lambda at: squared_distance(at, 3, sample)[0]), abs=1e-5
    )


def test_slra_moves_nearer_to_the_sample(train):
    def distance(model):
        weights = np.concatenate([model.initial, model.matrices.ravel(), model.final])
        return squared_distance(weights, model.states, Sample.of(train))[0]

    least = distance(strings.slra(train, 2))
    assert least < distance(strings.spectral(train, 2))
    # A start that is much farther away leads to the same minimum.
    assert distance(strings.spectral(train, 2, statistic="substring")) > 1.5 * least
    assert distance(strings.slra(train, 2, statistic="substring")) == pytest.approx(least, rel=1e-3)
