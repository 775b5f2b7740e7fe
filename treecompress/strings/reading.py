"""Readers of string files and of PAutomaC's solution files."""

import os
import re
import zipfile

import numpy as np

from ..base.arrays import Floats
from ..base.errors import InputError, TreecompressError
from ..base.files import PathLike, read_text, split_tokens
from ..base.report import log
from .sample import MAX_SYMBOLS

FORMATS = ("pautomac", "text")
_HEADER = re.compile(r"\s*\d{1,18}[ \t]+\d{1,18}[ \t]*(\n|$)", re.ASCII)


def _is_number(token: str) -> bool:
    return token.isascii() and token.isdigit() and len(token) < 19


def _records(text: str) -> list[tuple[int, list[str]]]:
    """The tokens of each line that has some, after the line's number."""
    lines = enumerate(map(split_tokens, text.split("\n")), 1)
    return [(number, tokens) for number, tokens in lines if tokens]


def _check_count(path: PathLike, records: list[tuple[int, list[str]]], what: str, hint: str = "") -> None:
    line, declared = records[0][0], int(records[0][1][0])
    if declared != len(records) - 1:
        cause = f"the header declares {declared:,} {what}, but the file has {len(records) - 1:,}{hint}"
        raise InputError(path, cause, line if declared >= len(records) else records[declared + 1][0])


def _read_pautomac(path: PathLike, text: str) -> list[tuple[str, ...]]:
    records, hint = _records(text), "; for plain text, give --format text"
    has_header = bool(_HEADER.match(text))  # some of SPiCe's files of prefixes have none
    size, names, strings = int(records[0][1][1]) if has_header else MAX_SYMBOLS, {}, []
    for line, (length, *symbols) in records[has_header:]:
        if not _is_number(length) or int(length) != len(symbols):
            cause = f"the line starts with {length[:20]!r}, but {len(symbols)} symbols follow{hint}"
            raise InputError(path, cause, line)
        for symbol in symbols:
            if symbol not in names:
                if not _is_number(symbol) or int(symbol) >= size:
                    raise InputError(
                        path, f"symbol {symbol[:20]!r} is not one of 0 to {size - 1}{hint}", line
                    )
                names[symbol] = str(int(symbol))
        strings.append(tuple(map(names.__getitem__, symbols)))
    if has_header:
        _check_count(path, records, "strings", hint)
    return strings


def read_strings(path: PathLike, format: str | None = None, encoding: str = "utf-8") -> list[tuple[str, ...]]:
    """The strings of a PAutomaC or SPiCe file, or of text with one tokenised string a line.

    Unless ``format`` says otherwise, a file whose first line is two integers is in PAutomaC's format.
    In text, a blank line is the empty string.
    """
    if format not in (None, *FORMATS):
        raise TreecompressError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if os.path.isfile(path) and zipfile.is_zipfile(path):
        raise InputError(path, "a model or zip file, where strings were expected")
    text = read_text(path, encoding)
    if not text or (format == "pautomac" and not split_tokens(text)):
        raise InputError(path, "the file is empty")
    if format == "pautomac" or (format is None and _HEADER.match(text)):
        return _read_pautomac(path, text)
    strings = [tuple(split_tokens(line)) for line in text.removesuffix("\n").split("\n")]
    if blank := strings.count(()):
        log.info("%s: blank lines read as the empty string: %d", path, blank)
    return strings


def read_solution(path: PathLike, encoding: str = "utf-8") -> Floats:
    """The target's probabilities of the test strings: a count, and then one number a line."""
    records = _records(read_text(path, encoding))
    if not records:
        raise InputError(path, "the file is empty")
    if len(records[0][1]) != 1 or not _is_number(records[0][1][0]):
        raise InputError(path, "expected the number of probabilities on the first line", records[0][0])
    values = []
    for line, tokens in records[1:]:
        try:
            (value,) = map(float, tokens)
        except ValueError:
            value = np.nan
        if not 0 <= value <= 1:
            raise InputError(path, f"expected one probability, not {' '.join(tokens)[:40]!r}", line)
        values.append(value)
    _check_count(path, records, "probabilities")
    return np.array(values)
