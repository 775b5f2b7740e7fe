import itertools

import numpy as np
import pytest

from treecompress.strings import WFA


@pytest.fixture(scope="session")
def target():
    """A two-state probabilistic automaton."""
    return WFA.from_arrays([1, 0], [[[0.1, 0.4], [0, 0.2]], [[0.3, 0], [0.2, 0.1]]], [0.2, 0.5], "ab")


@pytest.fixture(scope="session")
def train(target):
    return target.sample(4000, random_state=1)


@pytest.fixture(scope="session")
def signed():
    """Random signed automata whose weights fade fast enough for enumeration to give their sums."""

    def make(seed, states=3, alphabet="ab", scale=0.05):
        random = np.random.default_rng(seed)
        matrices = random.normal(size=(len(alphabet), states, states)) * scale / np.sqrt(states)
        return WFA.from_arrays(random.normal(size=states), matrices, random.normal(size=states), alphabet)

    return make


@pytest.fixture(scope="session")
def words():
    """All strings up to a length."""
    return lambda alphabet, length: [
        word for size in range(length + 1) for word in itertools.product(alphabet, repeat=size)
    ]
