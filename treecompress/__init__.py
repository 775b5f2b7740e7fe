"""Small, fast grammars: train, reduce and parse with weighted tree automata.

Names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_MODULES = {
    "base.errors": ["InputError", "LimitError", "TreecompressError"],
    "formats.arrays": ["from_arrays"],
    "formats.load": ["load"],
    "formats.nltk_text": ["from_nltk", "to_nltk"],
    "formats.write": ["write_grammar"],
    "metrics.brackets": ["score"],
    "metrics.distance": ["l2_distance"],
    "metrics.evaluate": ["evaluate"],
    "models.expectations": ["total_mass", "tree_weight"],
    "models.model": ["Model"],
    "parsing.kbest": ["KBestParser", "kbest"],
    "parsing.surprisal": ["LanguageModel", "surprisal"],
    "parsing.output": ["Parse"],
    "parsing.parser": ["Parser"],
    "parsing.sampling": ["sample"],
    "reduction.methods": ["Reducer"],
    "reduction.reduce": ["reduce", "reduce_and_report"],
    "training.induce": ["induce"],
    "training.train": ["train"],
    "treebank.read": ["read_treebank"],
    "treebank.tree": ["Treebank"],
    "treebank.write": ["write_treebank"],
    "experiments.sweep": ["sweep"],
    "treebank.fetch": ["fetch"],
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
