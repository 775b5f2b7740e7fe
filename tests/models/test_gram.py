import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gram_oracles import finite_model, hankel_factors
from tests.oracles import STORAGES, all_trees, plain_weight, random_model
from treecompress.base.errors import DivergenceError
from treecompress.models import contraction
from treecompress.models.automaton import Automaton, Lexicon, Readout
from treecompress.models.contraction import Contraction, Entries
from treecompress.models.gram import GramEquations
from treecompress.models.storage import SparseRules

seeds = st.integers(0, 10**6)


def one_state(branch, word):
    rule = np.zeros(1, int)
    rules = SparseRules(1, rule, rule, rule, np.array([branch]))
    return Automaton(np.ones(1), Lexicon.of(np.array([[word]])), rules, Readout(rule))


@given(seeds, st.sampled_from([0, 0.02, 0.3, 1]), st.sampled_from([1, 3]))
def test_contraction_equals_einsum(seed, density, n_jobs):
    random = np.random.default_rng(seed)
    shapes = random.integers(1, 20, (2, 3))
    tensors = [random.normal(size=shape) * (random.random(shape) < density) for shape in shapes]
    first, second = (random.normal(size=side) * (random.random(side) < 0.5) for side in shapes.T[1:])
    entries = [Entries(*np.nonzero(tensor), tensor[np.nonzero(tensor)]) for tensor in tensors]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(contraction, "_WORTH_THREADS", 1)
        found = Contraction.between(*entries, tuple(shapes[:, 0]), n_jobs)(first, second)
    expected = np.einsum("ibc,bd,ce,jde->ij", tensors[0], first, second, tensors[1], optimize="optimal")
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("group", [None, np.array([0, 0, 1, 0, 1])], ids=["unlabelled", "labelled"])
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("seed", range(3))
def test_gram_matrices_equal_sums_over_enumerated_trees_and_contexts(seed, storage, group):
    (automaton,) = finite_model(seed, storage).members
    bottoms, outsides = hankel_factors(automaton, 1.7, group)
    equations = GramEquations(automaton, automaton, group)

    trees, upward = equations.trees(1.7)
    contexts, downward = equations.contexts(trees, 1.7)

    assert upward.converged and downward.converged
    np.testing.assert_allclose(trees, bottoms.T @ bottoms, rtol=1e-9, atol=1e-14)
    np.testing.assert_allclose(contexts, outsides.T @ outsides, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("storage", STORAGES)
def test_a_recursive_automaton_sums_its_squared_weights(storage):
    (automaton,) = random_model(1, storage, words=2, signed=True).members
    equations = GramEquations(automaton, automaton)
    found = automaton.root @ equations.top(equations.trees(tol=1e-13)[0]) @ automaton.root
    assert found == pytest.approx(
        sum(plain_weight(automaton, tree) ** 2 for tree in all_trees(2, 4)), rel=1e-9
    )


def test_the_report_gives_the_true_rate_and_error():
    """g = 0.25 + 0.81 g^2 has a closed form."""
    automaton, exact = one_state(0.9, 0.5), (1 - np.sqrt(1 - 0.81)) / 1.62
    equations = GramEquations(automaton, automaton)
    gram, report = equations.trees(tol=1e-10)
    assert report.converged
    assert gram[0, 0] == pytest.approx(exact, rel=1e-10)
    assert report.rate == pytest.approx(1.62 * exact, rel=1e-3)

    gram, report = equations.trees(max_iter=8)
    assert (report.converged, report.iterations) == (False, 8)
    assert 1 - gram[0, 0] / exact <= report.error <= 3 * (1 - gram[0, 0] / exact)


def test_an_infinite_sum_is_an_error():
    automaton = one_state(0.9, 0.5)
    with pytest.raises(DivergenceError, match="infinite"):
        GramEquations(automaton, automaton).trees(gamma=1.12)


def test_a_sum_that_grows_slowly_is_an_error_too():
    rules = SparseRules(2, np.array([0]), np.array([1]), np.array([0]), np.array([1.1]))
    automaton = Automaton(np.ones(2), Lexicon.of(np.eye(2)), rules, Readout(np.zeros(2, int)))
    with pytest.raises(DivergenceError, match="still grows"):
        GramEquations(automaton, automaton).trees()
