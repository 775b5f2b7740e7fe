"""The decorators for every Numba kernel.

Numba renews a cached kernel only when the kernel's own file changes. So a kernel calls only kernels
of its own file and the operations of ``simd.py``, whose checksum is in the name of the cache folder.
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
def _cache_folder() -> str | None:
    """The first folder that can be written, or None to compile in memory."""
    here = Path(__file__)
    name = f"kernels-{zlib.crc32(here.with_name('simd.py').read_bytes()):08x}"
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    homes = [os.environ.get("NUMBA_CACHE_DIR"), here.parent / "__pycache__", Path(user_cache, "treecompress")]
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
            log.info(
                "compiling kernels; %s", "they are kept for later runs" if _cache_folder() else "no cache"
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    folder, before = _cache_folder(), numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = folder or before  # type: ignore[attr-defined]
    try:
        return numba.njit(function, nogil=True, cache=bool(folder), error_model="numpy", **options)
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
