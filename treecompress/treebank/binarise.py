"""Reversible binarisation: unary chains are collapsed, and wide phrases get helper nodes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..models.model import Chain
from .tree import FlatTree


class Node(NamedTuple):
    """A node of a binary tree. A leaf's chain ends with its tag, and a helper node's chain is empty."""

    chain: Chain
    start: int
    end: int
    phrase: str = ""  # for a helper node: the label of the phrase that it is a part of
    siblings: tuple[str, ...] = ()  # for a helper node: the nearest sisters that it leaves out
    ancestors: tuple[str, ...] = ()  # the nearest labels above its phrase


def binarise(tree: FlatTree, direction: str = "right", markov_h: int = 0, markov_v: int = 0) -> list[Node]:
    """The nodes in postfix order: each node of more than one word joins the two trees before it."""
    length = len(tree.words)
    chains: dict[tuple[int, int], Chain] = {(0, length): ()}
    for label, start, end in tree.brackets:
        chains[start, end] = (*chains.get((start, end), ()), label)
    for start, tag in enumerate(tree.tags):
        chains[start, start + 1] = (*chains.get((start, start + 1), ()), tag)

    # Each open phrase is held with its children, and each child with the nodes that it still owes.
    children: dict[tuple[int, int], list[Node]] = {}
    path: list[Node] = []
    for start, end in sorted(chains, key=lambda span: span[0] * (length + 1) - span[1]):
        while path and path[-1].end <= start:
            path.pop()
        above = (*path[-1].chain[::-1], *path[-1].ancestors)[:markov_v] if markov_v and path else ()
        node = Node(chains[start, end], start, end, "", (), above)
        if path:
            children[path[-1].start, path[-1].end].append(node)
        if end - start > 1 or not path:
            children[start, end] = []
            path.append(node)

    backwards: list[Node] = []
    pending = [Node(chains[0, length], 0, length)]
    while pending:
        node = pending.pop()
        backwards.append(node)
        if node.end - node.start > 1 and (node.chain or node.end - node.start == length):
            sisters = children[node.start, node.end]
            pending += sisters if len(sisters) == 2 else _with_helpers(node, sisters, direction, markov_h)
    return backwards[::-1]


def _with_helpers(parent: Node, sisters: list[Node], direction: str, markov_h: int) -> list[Node]:
    """A wide phrase's children and helper nodes, in postfix order."""
    phrase = parent.chain[-1] if parent.chain else ""

    def helper(start: int, end: int, left_out: Sequence[Node]) -> Node:
        return Node((), start, end, phrase, tuple(node.chain[0] for node in left_out), parent.ancestors)

    inner = range(1, len(sisters) - 1)
    if direction == "right":
        helpers = (helper(sisters[at].start, parent.end, sisters[max(0, at - markov_h) : at]) for at in inner)
        return [*sisters, *reversed(list(helpers))]
    nodes = [sisters[0]]
    for at in inner:
        nodes += [sisters[at], helper(parent.start, sisters[at].end, sisters[at + 1 : at + 1 + markov_h])]
    return [*nodes, sisters[-1]]


def unbinarise(nodes: Iterable[Node], words: Sequence[str]) -> FlatTree:
    """Undo ``binarise``."""
    tags, brackets = [], []
    for node in sorted(nodes, key=lambda node: (node.start, -node.end)):
        leaf = node.end - node.start == 1
        brackets += [(label, node.start, node.end) for label in (node.chain[:-1] if leaf else node.chain)]
        if leaf:
            tags.append(node.chain[-1])
    return FlatTree(tuple(words), tuple(tags), tuple(brackets))


def postfix(tree: FlatTree, ids: Sequence[int], direction: str) -> list[int | None]:
    """The unlabelled binary tree over the words' ids, as ``tree_log_weights`` takes it."""
    return [ids[node.start] if node.end - node.start == 1 else None for node in binarise(tree, direction)]
