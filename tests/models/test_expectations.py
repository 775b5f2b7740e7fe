import nltk
import pytest

import treecompress as tc
from tests.oracles import STORAGES, all_trees, plain_weight, random_model
from treecompress.models.expectations import expectations


def grammar(branching, stopping):
    return tc.from_arrays(root=[1.0], rules=[[[branching]]], emissions=[[stopping]], words=["a"])


@pytest.mark.parametrize("storage", STORAGES)
def test_mass_and_expected_size_are_sums_over_trees(storage):
    member = random_model(1, storage, words=1, scale=0.03).members[0]
    trees = [(str(tree).count("0"), plain_weight(member, tree)) for tree in all_trees(1, 7)]
    mass = sum(weight for _, weight in trees)
    assert tc.total_mass(member) == pytest.approx(mass, rel=1e-8)
    nodes = sum((2 * leaves - 1) * weight for leaves, weight in trees) / mass
    assert expectations(member).top_counts.sum() == pytest.approx(nodes, rel=1e-7)


@pytest.mark.parametrize(("branching", "mass"), [(0.4, 1), (0.5, 1), (0.9, 1 / 9)])
def test_mass_of_a_branching_process(branching, mass):
    model = tc.from_nltk(nltk.PCFG.fromstring(f"S -> S S [{branching}] | 'a' [{1 - branching:.1f}]"))
    assert tc.total_mass(model) == pytest.approx(mass, abs=1e-6)


@pytest.mark.parametrize("stopping", [1.0, 0.5000001])
def test_an_infinite_mass_is_an_error(stopping):
    with pytest.raises(tc.DivergenceError):
        tc.total_mass(grammar(0.5, stopping))
