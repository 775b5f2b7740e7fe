"""The flat form in which trees are held: no recursion, and no object for each node."""

from typing import NamedTuple


class FlatTree(NamedTuple):
    """A cleaned tree. Its root is not among the brackets."""

    words: tuple[str, ...]
    tags: tuple[str, ...]
    brackets: tuple[tuple[str, int, int], ...]  # (label, start, end) of each phrase, in preorder
