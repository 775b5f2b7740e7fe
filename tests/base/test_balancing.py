import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from treecompress.base.balancing import balance


@given(st.integers(0, 10**6), st.integers(1, 7), st.integers(1, 9), st.booleans())
def test_balancing_is_the_svd_of_the_hankel_matrix(seed, states, vectors, linked):
    random = np.random.default_rng(seed)
    scale = 10.0 ** random.uniform(-40, 40, states)
    inside, outside = random.normal(size=(vectors, states)) * scale, random.normal(size=(8, states)) / scale
    link = random.normal(size=(states, states)) * scale[:, None] / scale if linked else np.eye(states)
    hankel = outside @ link @ inside.T

    found = balance(inside.T @ inside, outside.T @ outside, link if linked else None)

    left, values, right = np.linalg.svd(hankel)
    assert found.rank == min(states, vectors)
    assert found.singular_values == pytest.approx(values[: found.rank], rel=1e-6)
    assert found.inside.T @ link @ found.outside == pytest.approx(np.eye(found.rank), abs=1e-8)
    best = found.truncate(1)
    kept = (outside @ link @ best.outside) @ (inside @ link.T @ best.inside).T
    assert kept == pytest.approx(values[0] * np.outer(left[:, 0], right[0]), abs=1e-7)


def test_states_that_no_tree_or_no_context_uses_are_dropped():
    assert balance(np.diag([4.0, 1, 0]), np.diag([9.0, 0, 1])).singular_values == pytest.approx([6])


@pytest.mark.parametrize("inside", [np.zeros((2, 2)), np.array([[9.0, -3], [-3, 1]])])
def test_the_zero_function_has_rank_zero(inside):
    found = balance(inside, np.outer([1.0, 3], [1.0, 3]))
    assert found.rank == 0
    assert found.inside.shape == found.outside.shape == (2, 0)
