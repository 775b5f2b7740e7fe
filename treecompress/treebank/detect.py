"""Telling treebank formats apart, and treebanks from other files."""

import os
import re
from pathlib import Path

from ..base.files import HEAD, PathLike, head, suffix
from ..base.report import log
from .penn import strip_comments

SUFFIXES = frozenset({".mrg", ".ptb", ".penn", ".tree", ".trees", ".psd", ".export", ".negra"})


def find_format(text: str) -> str | None:
    """``export``, ``tiger`` or ``brackets``, by how a text starts."""
    start = text[:HEAD].lstrip()
    if re.match(r"(?:%%.*\s*+)*+#(?:BOS|BOT|FORMAT)\s", start):
        return "export"
    if start.startswith("<") and re.search(r"<(?:corpus|subcorpus|graph|terminals)[\s>]", start):
        return "tiger"
    return "brackets" if strip_comments(start).lstrip().startswith("(") else None


def is_treebank(path: PathLike) -> bool:
    """Whether a path is a folder, or has a treebank's suffix or its first bytes, in any encoding."""
    if path != "-" and (os.path.isdir(path) or suffix(path) in SUFFIXES):
        return True
    marks = head(path).replace(b"\0", b"").replace(b"\r", b"\n").decode("ascii", "ignore")
    return find_format(marks) is not None


def treebank_files(source: PathLike) -> list[str]:
    """A file, or the treebank files anywhere under a folder, in the order of their names."""
    if source == "-" or not os.path.isdir(source):
        return [os.fspath(source)]
    visible = [
        path
        for path in sorted(Path(source).rglob("*"))
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(source).parts)
    ]
    found = {str(path): is_treebank(path) for path in visible}
    if others := [os.path.basename(path) for path, wanted in found.items() if not wanted]:
        more = f" and {len(others) - 3:,} more" if len(others) > 3 else ""
        log.info("%s: passed over as no treebank: %s%s", source, ", ".join(others[:3]), more)
    return [path for path, wanted in found.items() if wanted]
