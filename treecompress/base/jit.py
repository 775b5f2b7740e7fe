"""The decorators for every Numba kernel.

Numba renews a cached kernel only when the kernel's own file changes. So a kernel calls only the
operations of ``simd.py`` and kernels of its own file, or of its own folder if that is named ``kernels``.
The checksum of those sources is in the name of the cache folder.
"""

import functools
import os
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from .report import log


@functools.cache
def _cache_folder(package: Path) -> str | None:
    """The first folder that can be written, or None to compile in memory."""
    here = Path(__file__)
    sources = [
        here.with_name("simd.py"),
        *(sorted(package.glob("*.py")) if package.name == "kernels" else ()),
    ]
    name = f"kernels-{zlib.crc32(b''.join(map(Path.read_bytes, sources))):08x}"
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    # The package's own folder comes last: what is left there after an uninstall would shadow the next install.
    homes = [os.environ.get("NUMBA_CACHE_DIR"), Path(user_cache, "treecompress"), here.parent / "__pycache__"]
    for home in filter(None, homes):
        try:
            Path(home, name).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=Path(home, name)).close()
        except OSError:
            continue
        return str(Path(home, name))
    return None


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith("treecompress"):
            self.said = True
            log.info("compiling kernels, which takes some seconds on a first run")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    folder = _cache_folder(Path(function.__code__.co_filename).parent)
    before = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = folder or before  # type: ignore[attr-defined]
    try:
        options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        return numba.njit(function, cache=bool(folder), **options)
    finally:
        numba.config.CACHE_DIR = before  # type: ignore[attr-defined]


def kernel(function: Callable[..., Any]) -> Any:
    """A cached kernel that releases the GIL and keeps IEEE arithmetic."""
    return _compile(function)


def reassociating_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, so that reductions vectorise. Infinities still work."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so needs no reference counts in its loops."""
    return _compile(function, _nrt=False)


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A lean kernel that only other kernels call. Without a wrapper for Python it compiles far sooner."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(function, error_model="numpy", **options)
