"""One way in for model files, grammar files and NLTK's grammars.

A grammar's reader is imported when it is needed, so that a model file opens at once.
"""

import os
import re
from typing import Any

from ..base.archive import MAGIC
from ..base.errors import InputError, TreecompressError
from ..base.files import PathLike, decode, head, open_bytes, suffix
from ..models.model import Model
from ..models.store import load_model

_JAVA = b"\xac\xed"
_SUFFIXES = {".npz": "model", ".pcfg": "nltk", ".cfg": "nltk", ".gram": "bitpar", ".grammar": "berkeley"}
_LEXICONS = {".lex": ".gram", ".lexicon": ".grammar"}
_FIRST_LINE = re.compile(r"^[^\S\n]*((?:#BOS|#FORMAT|[^#\s])[^\n]{0,1000})", re.MULTILINE)
_OPENINGS = {
    "berkeley": r"\S+_\d+\s+->(\s+\S+_\d+){1,2}\s+[^\s\[]+\s*$",
    "nltk": r"%\s*start\s|Grammar with \d|(\S+\s+|[^\s(<%;*]\S*)->",
    "bitpar": r"\d[\d.eE+-]*\s+\S+\s+\S",
    "treebank": r"[(<]|#BOS|#FORMAT|%%|\*x\*|;;",
}


def load(source: Any, *, encoding: str = "utf-8") -> Model:
    """A model, from a model file, an NLTK, BitPar or Berkeley grammar file, an ``nltk.PCFG`` or a ``Model``.

    A file may be gzipped, and ``-`` is standard input. Its format is told by its content, else its suffix.
    """
    if isinstance(source, Model):
        return source
    if hasattr(source, "productions"):
        from .nltk_text import from_nltk

        return from_nltk(source)
    if not isinstance(source, str | os.PathLike):
        raise TreecompressError(f"expected a model, a path or an nltk.PCFG, not a {type(source).__name__}")
    with open_bytes(source) as stream:
        data = stream.read()
    if data.startswith(MAGIC) or suffix(source) == ".npz":
        return load_model(source, data)
    if data.startswith(_JAVA):
        raise InputError(
            source,
            "a binary Berkeley grammar; write it as text with "
            "edu.berkeley.nlp.PCFGLA.WriteGrammarToTextFile, and give the .grammar file",
        )
    return _read_grammar(decode(data, source, encoding), source, encoding)


def is_grammar(path: PathLike) -> bool:
    """Whether a file holds a model or a grammar, and not a treebank. Standard input is left unread."""
    start = head(path)
    if start.startswith((MAGIC, _JAVA)) or suffix(path) in _LEXICONS:
        return True
    return _format(start.decode("utf-8-sig", "replace").replace("\r", "\n"), path) not in (None, "treebank")


def _format(text: str, path: PathLike) -> str | None:
    first = _FIRST_LINE.search(text)
    found = (name for name, opening in _OPENINGS.items() if first and re.match(opening, first[1]))
    return next(found, _SUFFIXES.get(suffix(path)))


def _read_grammar(text: str, path: PathLike, encoding: str) -> Model:
    if not text.strip():
        raise InputError(path, "the file is empty")
    if suffix(path) in _LEXICONS:
        raise InputError(path, f"a lexicon; give the {_LEXICONS[suffix(path)]} file beside it")
    match _format(text, path):
        case "nltk":
            from .nltk_text import read_pcfg

            return read_pcfg(text, path)
        case "bitpar":
            from .bitpar import read_bitpar

            return read_bitpar(text, path, encoding)
        case "berkeley":
            from .berkeley import read_berkeley

            return read_berkeley(text, path, encoding)
        case "treebank":
            raise InputError(path, "a treebank, not a model or a grammar; make a model with induce or train")
    raise InputError(path, "not a model file, nor an NLTK, BitPar or Berkeley grammar")
