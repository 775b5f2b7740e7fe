import numpy as np
import pytest

from tests.oracles import STORAGES, all_trees, plain_weight, random_model
from treecompress.models import tree_weights
from treecompress.models.tree_weights import tree_log_weights


def postfix(tree):
    return [*postfix(tree[0]), *postfix(tree[1]), None] if isinstance(tree, tuple) else [tree]


@pytest.mark.parametrize("floats", [40, 1 << 21])
@pytest.mark.parametrize("storage", STORAGES)
def test_weights_equal_the_plain_recursion(storage, floats, monkeypatch):
    monkeypatch.setattr(tree_weights, "_FLOATS", floats)
    model, trees = random_model(3, storage, members=2, words=2, signed=True), list(all_trees(2, 4))
    signs, logs = tree_log_weights(model, list(map(postfix, trees)))
    expected = np.mean([[plain_weight(member, tree) for tree in trees] for member in model.members], axis=0)
    np.testing.assert_allclose(signs * np.exp(logs), expected, rtol=1e-8, atol=1e-25)


def test_a_deep_tree_does_not_underflow_and_an_unknown_word_has_no_weight():
    signs, logs = tree_log_weights(random_model(0, "dense"), [[0, *[0, None] * 2000], [0, -1, None]])
    assert signs.tolist() == [1, 0]
    assert -np.inf == logs[1] < logs[0] < -2000
