import json
from collections import Counter

import nltk
import pytest
from hypothesis import given
from hypothesis import strategies as st

from treecompress import InputError, TreecompressError
from treecompress.metrics.brackets import f1_of, score
from treecompress.treebank.read import from_brackets


def trees(*lines):
    return [from_brackets(line) for line in lines]


def test_a_worked_example():
    gold = trees("(S (NP (D a) (N b)) (VP (V c) (PRT (RP d))) (. .))", "(S (N a) (X (, ,)) (N b))")
    test = trees("(S (NP (D a)) (N b) (PP (V c) (ADVP (RB d) (N .))))", "(())")
    result = score(gold, test)
    assert result.counts.tolist() == [[2, 4, 4], [0, 1, 0]]
    assert (result.precision, result.recall, result.exact_match, result.tagging_accuracy) == (50, 40, 0, 50)
    assert (result.f1, result.unlabelled_f1) == pytest.approx((400 / 9, 600 / 9))
    assert f1_of(result.counts[result.lengths > 3]) == 50
    assert score(gold, test, punctuation=[]).counts.tolist() == [[1, 4, 4], [0, 2, 0]]


@pytest.mark.parametrize("tag", ["''", "PU", '"', "$.", "$-LRB-", "let"])
def test_punctuation_of_each_tag_set(tag):
    assert score(trees(f"(S (A (N a) ({tag} x)) (N b))"), trees("(S (A (N a)) (N x) (N b))")).f1 == 100


def test_repeated_brackets_match_as_often_as_both_sides_have_them():
    many, two = trees("(A " * 300 + "(N a)" + ")" * 300), trees("(A (A (N a)))")
    assert score(many, many).f1 == score(trees("(N a)"), trees("(N a)")).f1 == 100
    assert score(many, two).counts.tolist() == [[2, 300, 2]]


@st.composite
def trees_over(draw, tags):
    nodes = [nltk.Tree(tag, ["w"]) for tag in tags]
    for _ in range(draw(st.integers(0, 6))):
        start = draw(st.integers(0, len(nodes) - 1))
        end = draw(st.integers(start + 1, len(nodes)))
        nodes[start:end] = [nltk.Tree(draw(st.sampled_from("AB")), nodes[start:end])]
    return nltk.Tree("ROOT", nodes)


def plain_brackets(tree):
    """Each phrase as its label and the set of its words that are not commas."""
    leaves = [leaf for leaf in tree.treepositions("leaves") if tree[leaf[:-1]].label() != ","]
    phrases = [
        at for at in tree.treepositions() if at and not isinstance(tree[at], str) and tree[at].height() > 2
    ]
    spans = [
        (tree[at].label(), tuple(i for i, leaf in enumerate(leaves) if leaf[: len(at)] == at))
        for at in phrases
    ]
    return Counter(span for span in spans if span[1])


@given(st.data())
def test_counts_equal_a_plain_count_and_evalb(tmp_path, data):
    sentences = data.draw(
        st.lists(st.lists(st.sampled_from("N,"), min_size=1, max_size=5), min_size=1, max_size=4)
    )
    gold, test = ([data.draw(trees_over(tags)) for tags in sentences] for _ in range(2))
    pairs = zip(map(plain_brackets, gold), map(plain_brackets, test))
    expected = [[(ours & theirs).total(), ours.total(), theirs.total()] for ours, theirs in pairs]
    assert score(gold, test).counts.tolist() == expected
    (tmp_path / "a.prm").write_text("DELETE_LABEL ROOT\nDELETE_LABEL ,\n")
    assert score(gold, test, params=tmp_path / "a.prm").counts.tolist() == expected


def test_words_are_compared_in_one_spelling():
    typed = trees("(S (N a) (N b))")[0]._replace(words=("(", "e\u0301"))
    assert score(trees("(S (N -LRB-) (N é))"), [typed]).f1 == 100


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("(N a)\n\n(S (N b) (N x))\n(N y)", r"test:3: sentence 2 .* word 2 is 'x', not 'c'"),
        ("(N a)\n(N b)", r"test:2: .* 1 words, not 2"),
        ("(N a)", "gold:2: gold sentence 2 has no counterpart"),
        ("(N a) (S (N b) (N c))\n(N d)", "test:2: test sentence 3 has no counterpart"),
    ],
)
def test_the_first_mismatch_is_an_error(tmp_path, test, cause):
    (tmp_path / "gold").write_text("(N a)\n(S (N b) (N c))")
    (tmp_path / "test").write_text(test)
    with pytest.raises(InputError, match=cause):
        score(tmp_path / "gold", tmp_path / "test")
    with pytest.raises(TreecompressError, match="sentence 1"):
        score(trees("(N a)"), trees("(N b)"))


def test_command(cli, tmp_path):
    (tmp_path / "gold").write_text("( (S (NP-SBJ (N a)) (VP (V b))))\n")
    test = "(ROOT (S (N a) (VP (V b))))\n(ROOT)\n"
    figures = json.loads(cli("score", tmp_path / "gold", "-", "--json", input=test).stdout)
    assert (figures["f1"], figures["precision"], figures["sentences"]) == (80, 100, 1)
    assert "66.67" in cli("score", tmp_path / "gold", "-", input=test).stdout
