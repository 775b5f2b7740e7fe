"""The container of every model file: an ``.npz`` with versioned JSON metadata, and no pickles."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from .errors import InputError
from .files import PathLike, replace_file

VERSION = 1


def write_archive(path: PathLike, kind: str, metadata: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    header = json.dumps({"format": "treecompress", "version": VERSION, "kind": kind, **metadata})
    with replace_file(path) as stream:
        np.savez_compressed(stream, metadata=np.frombuffer(header.encode(), np.uint8), **arrays)


def read_archive(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The metadata and the arrays of a model file of the given kind."""
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    metadata = json.loads(arrays.pop("metadata").tobytes())
    if metadata["kind"] != kind:
        raise InputError(path, f"holds a {metadata['kind']} model, not a {kind} model")
    return metadata, arrays
