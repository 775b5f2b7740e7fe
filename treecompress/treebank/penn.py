"""Bracketed trees: the Penn Treebank's, and the ``.psd`` files of the Penn historical scheme."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise, repeat, starmap

import numpy as np

from ..base.errors import TreecompressError
from ..base.files import split_tokens
from .building import Fault, Harvest, build
from .cleaning import FAULT, Node, Rules
from .tree import ROOT_LABELS, FlatTree

_BLANK = " \t\n\r\f\v"
_FILLER = _BLANK + "\ufeff\x1a"  # joined files leave byte-order marks and end marks between trees
_AFTER_WORD = _FILLER + ")"
_CHUNK = 1 << 18
_COMMENT_MARKS = "%%", ";;", "#", "*x*", "//", "/*", "/~*", "<"
_NOT_MARKS = bytes(set(range(256)) - set(b"(\n"))
_COMMENT = re.compile(r"/\*.*?\*/|/~\*.*?\*~/|<[^\n(]*>|(?:%%|;;|#|\*x\*|//)[^\n]*", re.DOTALL)
_WRAPPER = re.compile(r"(?<!\()(?<!\( )\(\s*(?:(?:ROOT|TOP|VROOT|S1)\s*)?\(", re.ASCII)
_LEAF = re.compile(r"\(\s*([^\s()]+)\s+([^\s()]+)\s*\)", re.ASCII)
_TOKEN = re.compile(r"\(\s*([^\s()]+)\s+([^\s()]+)\s*\)|\(\s*([^\s()]*)|([^\s()]+)|\)", re.ASCII)


def read_brackets(text: str, rules: Rules, skip: bool) -> Harvest:
    """The trees of a text, placed by line. With ``skip``, malformed records are left out and listed."""
    text = strip_comments(text)
    decoder = _Decoder(rules)
    try:
        return _read(text, decoder, 1)
    except Fault:
        if not skip:
            raise
    harvest, line = Harvest(), 1
    for record in _records(text):
        try:
            part = _read(record, decoder, line)
            harvest.add(part, part.places)
        except Fault as fault:
            harvest.faults.append(fault)
        line += record.count("\n")
    return harvest


class _Decoder(dict[str, Node]):
    """From the text after an opening bracket to its node. Texts repeat, so each is decoded once."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules

    def __missing__(self, piece: str) -> Node:
        inside, closed, after = piece.partition(")")
        tokens = split_tokens(inside)
        if stray := after.strip(_AFTER_WORD):
            node = FAULT, f"{_quote(stray)} stands outside any (TAG word) pair", "", 0, 0
        elif closed and len(tokens) == 2:
            node = self.rules.leaf(tokens[0], tokens[1], after.count(")"))
        elif len(tokens) > 1:
            cause = (
                "has more than one word under a tag" if closed else "is not closed before the next bracket"
            )
            node = FAULT, f"{_quote('(' + ' '.join(tokens) + closed)} {cause}", "", 0, 0
        elif closed:
            node = self.rules.childless("".join(tokens), after.count(")"))
        else:
            node = self.rules.phrase("".join(tokens))
        self[piece] = node
        return node


def _quote(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:37] + "...")


def _read(text: str, decoder: _Decoder, line: int) -> Harvest:
    head = text[: text.find("(")] if "(" in text else text
    if stray := head.strip(_FILLER):
        place = line + head.count("\n", 0, head.find(stray))
        raise Fault(f"expected a bracketed tree, found {_quote(stray.splitlines()[0])}", place)
    pieces = map(str.rstrip, chain.from_iterable(_pieces(text)), repeat(_BLANK))
    try:
        harvest = build(map(decoder.__getitem__, pieces), decoder.rules.psd)
    except Fault as fault:
        (fault.place,) = _lines(text, [fault.place], line)
        raise
    harvest.places = _lines(text, harvest.places, line)
    return harvest


def _pieces(text: str) -> Iterator[list[str]]:
    """The texts between opening brackets, a chunk at a time so that they stay in the cache."""
    start = text.find("(")
    while start >= 0:
        end = text.find("(", start + _CHUNK)
        yield text[start + 1 : end if end >= 0 else None].split("(")
        start = end


def _lines(text: str, places: list[int], line: int) -> list[int]:
    """The lines of the opening brackets that have these numbers."""
    marks = text.encode(errors="replace").translate(None, _NOT_MARKS)
    brackets_before = np.flatnonzero(np.frombuffer(marks, np.uint8) == ord("\n"))
    brackets_before -= np.arange(len(brackets_before))
    return (line + np.searchsorted(brackets_before, places, side="right")).tolist()


def _records(text: str) -> list[str]:
    """Cut a damaged text where trees seem to start, without trusting its brackets to balance."""
    starts = list(re.finditer(r"^[ \t]*\(", text, re.MULTILINE))
    margin = min((len(found[0]) for found in starts), default=0)
    cuts = {found.end() - 1 for found in starts if len(found[0]) == margin}
    wrappers = {found.start() for found in _WRAPPER.finditer(text)}
    if text.find("(") in wrappers:
        cuts |= wrappers
        ends = dict(pairwise([*sorted(cuts), len(text)]))
        whole = sum(text.count("(", at, ends[at]) == text.count(")", at, ends[at]) for at in wrappers)
        if 2 * whole < len(wrappers):  # trees over many lines that have lost their indent
            cuts = wrappers
    return [text[start:end] for start, end in pairwise([0, *sorted(cuts), len(text)])]


def strip_comments(text: str) -> str:
    """Blank the comments and SGML lines between trees, and keep the line numbers."""
    kept: list[str] = []
    copied = counted = depth = 0
    # One scan for each mark that occurs is several times as fast as one scan for any of them.
    marks = [
        found.start()
        for mark in _COMMENT_MARKS
        if mark[0] in text
        for found in re.finditer(re.escape(mark), text)
    ]
    for start in sorted(marks):
        if start < copied:
            continue
        before = start
        while before > copied and text[before - 1] in _FILLER:
            before -= 1
        if before > copied and text[before - 1] != ")":  # a word, or part of one
            continue
        depth += text.count("(", counted, start) - text.count(")", counted, start)
        counted = start
        if depth > 0 and text[start - 1] != "\n":
            continue
        if not (comment := _COMMENT.match(text, start)):  # never closed: the reader will say where
            break
        kept += [text[copied:start], "\n" * comment[0].count("\n")]
        copied = counted = comment.end()
    return "".join([*kept, text[copied:]]) if kept else text


def looks_like_psd(text: str, named_psd: bool) -> bool:
    """Whether bracketed text follows the historical scheme. A cleaned copy, under ROOT, no longer does."""
    if re.search(r"\(\s*(?:ID|CODE)\s+[^\s(]", text[:_CHUNK], re.ASCII):
        return True
    if named_psd:
        return not re.match(r"\s*\(ROOT\b", text)
    return "-NONE-" not in text and bool(re.search(r"\s\*[A-Z]+\*-\d+\s*\)", text[:_CHUNK]))


def find_lemma_separator(text: str) -> str:
    """The mark that joins words to lemmas throughout a .psd text, judged on samples from all over it."""
    step = max(len(text) // 64, 4096)
    leaves = [leaf for at in range(0, len(text), step) for leaf in _LEAF.findall(text, at, at + 4096)]
    nodes = starmap(Rules(psd=True).leaf, leaves)
    words = [word for _, _, word, _, _ in nodes if any(map(str.isalpha, word))]
    # Hyphens are common in real words, so they need more evidence than equals signs.
    for separator, share in ("=", 0.1), ("-", 0.7):
        if sum(separator in word[1:-1] for word in words) >= max(2, share * len(words)):
            return separator
    return ""


def from_brackets(line: str) -> FlatTree:
    """One tree as a parser writes it, with no cleaning. A bare word gets the empty tag.

    The top node is left out if it is a root (``ROOT``, ``TOP``, ...); any other is a phrase.
    """
    words, tags, brackets = raw_tree(line)
    if brackets and brackets[0][0] in ROOT_LABELS:
        brackets = brackets[1:]
    return FlatTree(words, tags, tuple(bracket for bracket in brackets if bracket[1] < bracket[2]))


def raw_tree(line: str) -> FlatTree:
    """Every bracket as it is written, the root and the empty ones included."""
    words: list[str] = []
    tags: list[str] = []
    brackets: list[tuple[str, int, int]] = []
    path: list[int] = []
    for found in _TOKEN.finditer(line):
        tag, word, label, bare = found.groups()
        if word or bare:
            words.append(word or bare)
            tags.append(tag or "")
        elif label is not None:
            path.append(len(brackets))
            brackets.append((label, len(words), 0))
        elif path:
            index = path.pop()
            brackets[index] = (*brackets[index][:2], len(words))
        else:
            raise TreecompressError(f"a closing bracket has no opening one in {_quote(line)}")
    if path:
        raise TreecompressError(f"a bracket is never closed in {_quote(line)}")
    return FlatTree(tuple(words), tuple(tags), tuple(brackets))
