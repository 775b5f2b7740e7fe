"""Small, fast grammars: train, reduce and parse with weighted tree automata.

Names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_MODULES = {
    "base.errors": ["InputError", "LimitError", "TreecompressError"],
    "models.model": ["Model"],
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOME)

if TYPE_CHECKING:
    pass


def __getattr__(name: str) -> Any:
    if name == "strings":
        return import_module(".strings", __name__)
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOME[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "strings"]
