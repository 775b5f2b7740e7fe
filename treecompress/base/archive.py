"""The container of every model file: an ``.npz`` with versioned JSON metadata, and no pickles."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib import format as npy

from .errors import InputError, LimitError, TreecompressError
from .files import PathLike, open_bytes, replace_file

VERSION = 1
MAGIC = b"PK\x03\x04"
#: The most that a file's arrays may hold, unpacked.
MAX_BYTES = 4 << 30
_SAMPLE = 1 << 16


def write_archive(path: PathLike, kind: str, metadata: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write a model file, whole or not at all. The same content gives the same bytes."""
    content = {"format": "treecompress", "version": VERSION, "kind": kind, **metadata}
    header = json.dumps(content, default=lambda value: value.tolist())  # NumPy's numbers and arrays
    entries = {"metadata": np.frombuffer(header.encode(), np.uint8), **arrays}
    if sum(np.asarray(array).nbytes for array in entries.values()) > MAX_BYTES:
        raise LimitError(f"the model is larger than a model file's limit of {MAX_BYTES >> 30} GiB")
    whole = io.BytesIO()  # a zip file written straight to a pipe would have other bytes
    with zipfile.ZipFile(whole, "w") as archive:
        for name, array in entries.items():
            if not np.isfinite(array).all():
                raise TreecompressError(f"the model cannot be saved: {name} has values that are not finite")
            entry = io.BytesIO()
            npy.write_array(entry, np.asarray(array, order="C"), allow_pickle=False)
            data = entry.getvalue()
            sample = data[len(data) // 2 :][:_SAMPLE] if len(data) > _SAMPLE else data
            # Most weights hardly shrink, and would only be slow to open.
            shrinks = len(zlib.compress(sample, 1)) < 0.85 * len(sample)
            method = zipfile.ZIP_DEFLATED if shrinks else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), data, method)
    with replace_file(path) as stream:
        stream.write(whole.getvalue())


def read_archive(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The metadata and the arrays of a model file of the given kind. Every array holds finite numbers."""
    with open_bytes(path) as stream:
        return unpack_archive(stream.read(), path, kind)


def unpack_archive(data: bytes, path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """``read_archive`` for a file whose bytes have been read."""
    if not data.startswith(MAGIC):
        raise InputError(path, "not a model file" if data else "the file is empty")
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
        if "metadata" not in entries:
            raise InputError(path, "a zip file, but not a model file: it has no metadata")
        if sum(entry.file_size for entry in entries.values()) > MAX_BYTES:
            raise InputError(path, f"declares more than the limit of {MAX_BYTES >> 30} GiB of arrays")
        metadata = json.loads(_read_array(archive, entries.pop("metadata")).tobytes())
        _check_header(metadata, path, kind)
        return metadata, {name: _read_array(archive, entry) for name, entry in entries.items()}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib, json and NumPy's header parser raise a dozen types
        cause = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(path, f"truncated or damaged model file ({cause})") from None


def _check_header(metadata: Any, path: PathLike, kind: str) -> None:
    if not isinstance(metadata, dict) or metadata.get("format") != "treecompress":
        raise InputError(path, "not a treecompress model file")
    version = metadata.get("version")
    if type(version) is not int or version < 1:
        raise ValueError("it has no version")
    if version > VERSION:
        raise InputError(
            path, f"model file version {version} is newer than version {VERSION}; upgrade treecompress"
        )
    if metadata.get("kind") != kind:
        raise InputError(path, f"holds a {metadata.get('kind')} model, not a {kind} model")


def _read_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Any:
    """Unlike ``np.load``, allocates what the file holds and not what its header declares."""
    with archive.open(entry) as stream:
        data = stream.read(entry.file_size)
    head = io.BytesIO(data)
    first_version = npy.read_magic(head) == (1, 0)
    shape, fortran, dtype = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(head)
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise ValueError(f"{entry.filename} does not hold plain numbers")
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != len(data) - head.tell():
        raise ValueError(f"{entry.filename} is not of the size that it declares")
    array = np.frombuffer(data, dtype, offset=head.tell()).reshape(shape, order="F" if fortran else "C")
    if not np.isfinite(array).all():
        raise ValueError(f"{entry.filename} has values that are not finite")
    return array.astype(dtype.newbyteorder("="), order="C")
