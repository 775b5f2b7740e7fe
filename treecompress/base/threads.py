"""Serial ``nogil`` kernels in a thread pool, which survive both forks and the caller's threads."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .errors import TreecompressError

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """``None`` and -1 mean every core that this process may use."""
    if n_jobs is None or n_jobs == -1:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs < 1:
        raise TreecompressError(f"the number of jobs must be at least 1, or -1 for all cores, not {n_jobs}")
    return n_jobs


def thread_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None,
    on_failure: Callable[[], object] = lambda: None,
) -> list[Result]:
    """``map`` on threads, in order.

    An error or an interrupt drops the items that have not started; ``on_failure`` can stop those that have.
    """
    items = list(items)
    workers = min(thread_count(n_jobs), len(items))
    if workers <= 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(function, items))
    except BaseException:
        on_failure()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
