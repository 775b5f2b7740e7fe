"""One way in for model files, grammar files and NLTK's grammars."""

from typing import Any

from ..base.archive import MAGIC
from ..base.files import PathLike, open_bytes
from ..models.model import Model
from ..models.store import load_model


def load(source: Any, *, encoding: str = "utf-8") -> Model:
    """A model, from a model file or a ``Model``."""
    return source if isinstance(source, Model) else load_model(source)


def is_grammar(path: PathLike) -> bool:
    """Whether a file holds a model or a grammar, and not a treebank."""
    with open_bytes(path) as stream:
        return bool(stream.read(4) == MAGIC)
