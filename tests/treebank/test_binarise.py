from hypothesis import given
from hypothesis import strategies as st

import treecompress as tc
from treecompress.treebank.binarise import binarise, unbinarise

labels = st.sampled_from(["NP", "@NP", "A^B", "P+D", "ADVP|PRT", "PRP$"])
trees = st.recursive(
    labels.map(lambda tag: f"({tag} w)"),
    lambda below: st.builds(
        lambda label, parts: f"({label} {' '.join(parts)})", labels, st.lists(below, min_size=1, max_size=5)
    ),
)


@given(
    st.lists(trees, min_size=1, max_size=3),
    st.sampled_from(["left", "right"]),
    st.integers(0, 2),
    st.integers(0, 2),
)
def test_binarising_is_binary_and_can_be_undone(tops, direction, markov_h, markov_v):
    tree = tc.from_brackets(f"(ROOT {' '.join(tops)})")
    nodes, stack = binarise(tree, direction, markov_h, markov_v), []
    for node in nodes:
        if node.end - node.start > 1:
            right, left = stack.pop(), stack.pop()
            assert (left.start, left.end, right.end) == (node.start, right.start, node.end)
        stack.append(node)
    assert len(stack) == 1
    assert unbinarise(nodes, tree.words) == tree


def test_helper_nodes_remember_the_nearest_sisters_and_ancestors():
    tree = tc.from_brackets("(ROOT (T (S (NP (A a) (B b) (C c) (D d))) (E e)))")
    helpers = [node[1:] for node in binarise(tree, "right", 1, 1) if not node.chain]
    assert helpers == [(2, 4, "NP", ("B",), ("T",)), (1, 4, "NP", ("A",), ("T",))]
    assert [node[1:5] for node in binarise(tree, "left", 2) if not node.chain] == [
        (0, 2, "NP", ("C", "D")),
        (0, 3, "NP", ("D",)),
    ]
