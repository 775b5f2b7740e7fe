"""Progress bars and notices. Both go to standard error."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("treecompress")


@contextmanager
def progress(label: str, total: float | None = None, unit: str = "it") -> Iterator[Callable[[float], object]]:
    """Yield a function that advances a bar, which shows on a terminal once the work has taken a second."""
    if sys.stderr is None or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield lambda amount: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, unit=unit, delay=1, leave=False, smoothing=0.05) as bar:
        yield bar.update
