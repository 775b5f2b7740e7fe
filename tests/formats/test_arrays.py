import numpy as np
import pytest
from pytest import approx

from tests.grammar_oracles import sentence_weight, shown_trees
from treecompress.base.errors import TreecompressError
from treecompress.formats.arrays import from_arrays
from treecompress.formats.load import load

rng = np.random.default_rng(0)
ROOT, EMISSIONS, WORDS = rng.random(2), rng.random((3, 3)), ["a", "<unk>", "b"]
FACTORS = rng.random((2, 4)), rng.random((5, 4)), rng.random((5, 4))
RULES = np.einsum("ar,br,cr->abc", *FACTORS)


def weight_of_three(first, second, third):
    """As a neural PCFG computes it, with nonterminals and preterminals apart."""
    one, two, three = EMISSIONS[:, [first, second, third]].T
    left = RULES[:, :2, 2:] @ three @ (RULES[:, 2:, 2:] @ two @ one)
    right = RULES[:, 2:, :2] @ (RULES[:, 2:, 2:] @ three @ two) @ one
    return ROOT @ (left + right)


@pytest.mark.parametrize("weights", [{"rules": RULES}, {"factors": FACTORS}])
def test_nonterminals_and_preterminals_apart(tmp_path, weights):
    from_arrays(ROOT, EMISSIONS, WORDS, unknown="<unk>", **weights).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    assert sentence_weight(model, ["b", "a", "Unseen-1"]) == approx(weight_of_three(2, 0, 1))
    assert sentence_weight(model, ["b", "<unk>", "b"]) == approx(weight_of_three(2, 1, 2))
    assert "(ROOT (NT1 (T0 a) (T2 b)))" in shown_trees(model, ["a", "b"])


def test_logs_with_minus_infinity_and_labels():
    rules = np.full((2, 2, 2), -np.inf)
    rules[0, 1, 1] = np.log(0.5)
    model = from_arrays(
        [0, -np.inf], np.log([[0.5], [0.2]]), ["a"], rules=rules, labels=["S", ""], log_space=True
    )
    assert shown_trees(model, ["a", "a"]) == approx({"(ROOT (S a a))": 0.02})


def test_a_full_square_tensor_stays_dense():
    tensor = np.arange(1.0, 28).reshape(3, 3, 3)
    assert np.array_equal(
        from_arrays(np.ones(3), EMISSIONS, WORDS, rules=tensor).members[0].transitions.weights, tensor
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rules": None}, "either rules"),
        ({"factors": FACTORS}, "either rules"),
        ({"rules": RULES[0]}, "3 non-empty dimensions"),
        ({"rules": RULES.T}, "rules must have the shape"),
        ({"rules": RULES * np.nan}, "not finite"),
        ({"rules": None, "factors": (FACTORS[0].T, *FACTORS[1:])}, "parent factor must have the shape"),
        ({"emissions": EMISSIONS[:2]}, r"emissions must have the shape \(3, 3\)"),
        ({"emissions": np.log(EMISSIONS)}, "log_space=True"),
        ({"root": [1, 0, 0]}, "root must have the shape"),
        ({"root": ["a", "b"]}, "real numbers"),
        ({"words": ["a", "b", "a"]}, "'a' is given twice"),
        ({"labels": ["S"]}, "1 labels for 5 symbols"),
        ({"unknown": "UNK"}, "not among the words"),
    ],
)
def test_faults_are_named(change, cause):
    with pytest.raises(TreecompressError, match=cause):
        from_arrays(**{"root": ROOT, "emissions": EMISSIONS, "words": WORDS, "rules": RULES, **change})
