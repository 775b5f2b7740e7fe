"""How much memory there is, so that work that cannot fit is refused before it starts."""

import os
from contextlib import suppress
from pathlib import Path

from .errors import LimitError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """Bytes: the least of the machine's memory, the container's limit and the process's."""
    limits = [float("inf")]
    with suppress(AttributeError, ImportError):  # not a Unix
        import resource

        limits += [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
        limits += [resource.getrlimit(resource.RLIMIT_AS)[0]]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def require_memory(floats: float, work: str, advice: str = "") -> None:
    """Refuse ``work`` if it holds more float64 values at once than fit."""
    needed, limit = 8 * floats, memory_limit()
    if needed > limit:
        cause = f"{work} needs about {needed / 1e9:,.1f} GB of memory, and there are {limit / 1e9:,.1f} GB"
        raise LimitError(f"{cause}; {advice}" if advice else cause)
