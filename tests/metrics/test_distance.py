from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest

from tests.gram_oracles import HEIGHT, finite_model, trees_up_to
from tests.oracles import STORAGES, plain_weight, random_model
from treecompress.base.errors import DivergenceError, TreecompressError
from treecompress.metrics.distance import l2_distance
from treecompress.models.model import Transform


def weights(model):
    return np.mean(
        [[plain_weight(member, tree) for tree in trees_up_to(HEIGHT)] for member in model.members], axis=0
    )


@pytest.mark.parametrize("storages", [*combinations_with_replacement(STORAGES, 2)], ids="+".join)
def test_l2_equals_the_sum_over_enumerated_trees(storages):
    model, reference = finite_model(1, storages[0]), finite_model(2, storages[1], members=2)
    expected = np.linalg.norm(weights(model) - weights(reference))
    assert l2_distance(model, reference) == pytest.approx(expected, rel=1e-10)
    assert l2_distance(reference, model) == pytest.approx(expected, rel=1e-10)


def test_a_small_difference_survives_the_cancellation():
    model = random_model(0, "rules", scale=3)
    (member,) = model.members
    near, zero = (replace(model, members=(replace(member, root=member.root * by),)) for by in (1 + 1e-5, 0))
    assert l2_distance(near, model) == pytest.approx(1e-5 * l2_distance(zero, model), rel=1e-3)
    assert l2_distance(model, random_model(0, "rules", scale=3)) == 0


def test_models_of_different_trees_are_refused():
    model = random_model(0, "rules")
    with pytest.raises(TreecompressError, match="vocabularies"):
        l2_distance(model, random_model(0, "rules", words=4))
    with pytest.raises(TreecompressError, match="transforms"):
        l2_distance(model, replace(model, transform=Transform("left")))


def test_an_infinite_distance_is_an_error():
    with pytest.raises(DivergenceError):
        l2_distance(random_model(0, "dense", scale=100), random_model(0, "rules"))
