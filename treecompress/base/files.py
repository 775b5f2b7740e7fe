"""Opening inputs and replacing outputs."""

import codecs
import gzip
import io
import os
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from .errors import InputError, TreecompressError

PathLike = str | os.PathLike[str]
HEAD = 1 << 16
_RUN_BYTES = 1 << 19


@contextmanager
def open_bytes(path: PathLike) -> Iterator[Any]:
    """Open a file, or standard input for ``-``, and unzip it if it is gzipped."""
    with ExitStack() as stack:
        try:
            stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise InputError(path, error.strerror or str(error)) from None
        if not hasattr(stream, "peek"):
            stream = io.BufferedReader(stream)
        try:
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(path, f"damaged gzip data ({error})") from None


def head(path: PathLike) -> bytes:
    """The first bytes of a file, unzipped. Standard input stays unread; a named pipe gives none."""
    if path == "-":
        stream: Any = sys.stdin.buffer
        if hasattr(stream, "peek"):
            data = stream.peek(HEAD)
        else:
            stream.seek(-len(data := stream.read(HEAD)), os.SEEK_CUR)
        try:
            return zlib.decompressobj(wbits=31).decompress(data, HEAD)
        except zlib.error:
            return bytes(data)
    if not os.path.isfile(path):
        return b""
    with open_bytes(path) as stream:
        return bytes(stream.read(HEAD))


def codec(encoding: str) -> str:
    """The codec for a user's encoding; the one for UTF-8 drops a byte-order mark."""
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise TreecompressError(f"unknown encoding {encoding!r}") from None
    return "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding


def wrong_encoding(path: PathLike, encoding: str, line: int | None = None) -> InputError:
    return InputError(path, f"not {encoding} text; give its encoding with --encoding", line)


def decode(data: bytes, path: PathLike, encoding: str) -> str:
    """A whole file's text, with every line end as a line feed."""
    return _TextDecoder(path, encoding).decode(data, final=True)


def read_text(path: PathLike, encoding: str = "utf-8") -> str:
    with open_bytes(path) as stream:
        return decode(stream.read(), path, encoding)


def read_lines(path: PathLike, encoding: str = "utf-8") -> Iterator[list[str]]:
    """A file's lines, in runs. A run from a pipe or a terminal is whatever has arrived."""
    decoder, unfinished = _TextDecoder(path, encoding), list[str]()
    with open_bytes(path) as stream:
        read = stream.read if stream.seekable() else stream.read1
        while data := read(_RUN_BYTES):
            *lines, rest = decoder.decode(data).split("\n")
            if lines:
                yield ["".join([*unfinished, lines[0]]), *lines[1:]]
                unfinished = []
            unfinished.append(rest)
    if last := "".join([*unfinished, decoder.decode(b"", final=True)]):
        yield last.removesuffix("\n").split("\n")


class _TextDecoder:
    def __init__(self, path: PathLike, encoding: str) -> None:
        self._path, self._encoding, self._line = path, encoding, 1
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(codec(encoding))(), True)

    def decode(self, data: bytes, final: bool = False) -> str:
        try:
            text = self._decoder.decode(data, final)
        except UnicodeError as error:
            line = self._line + data.count(b"\n", 0, getattr(error, "start", 0))
            raise wrong_encoding(self._path, self._encoding, line) from None
        if "\0" in text:
            raise wrong_encoding(self._path, self._encoding)
        self._line += text.count("\n")
        return text


def split_tokens(line: str) -> list[str]:
    """Split at ASCII white space only: a no-break or ideographic space is part of a word."""
    if line.isascii() and line.isprintable():
        return line.split()
    return [token.decode(errors="surrogatepass") for token in line.encode(errors="surrogatepass").split()]


def suffix(path: PathLike) -> str:
    """A file's suffix in lower case, looking past ``.gz``."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


@contextmanager
def replace_file(path: PathLike) -> Iterator[IO[bytes]]:
    """Write a file whole or not at all. ``-`` is standard output, and a ``.gz`` name is gzipped."""
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe cannot be replaced
        with open(path, "wb") as device:
            yield device
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as stream:
            if target.suffix == ".gz":
                with gzip.GzipFile("", "wb", 6, stream, mtime=0) as zipped:
                    yield zipped  # type: ignore[misc]
            else:
                yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replace_file(path) as stream:
        stream.write(text.encode())
