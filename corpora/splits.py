"""Finding a benchmark corpus's splits under a data folder."""

from pathlib import Path

import treecompress as tc

CORPORA = ("gum", "craft", "ipchg", "keyaki")
SPLITS = ("train", "dev", "test")


def split_path(data_folder: str | Path, name: str, split: str) -> Path:
    """The file ``[treebanks/]NAME/SPLIT.{mrg,psd}[.gz]`` under a folder."""
    for folder in Path(data_folder, name), Path(data_folder, "treebanks", name):
        for ending in ".mrg.gz", ".psd.gz", ".mrg", ".psd":
            if (path := folder / (split + ending)).is_file():
                return path
    raise tc.InputError(data_folder, f"holds no {name}/{split}.mrg.gz or .psd.gz; see corpora/README.md")


def read_split(
    data_folder: str | Path, name: str, split: str, max_length: int | None = None
) -> "tc.Treebank":
    """A split's trees, or those of at most ``max_length`` words."""
    return tc.read_treebank(split_path(data_folder, name, split)).up_to(max_length)
