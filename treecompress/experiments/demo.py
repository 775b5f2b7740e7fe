"""The whole job, offline, on the synthetic treebank that comes with the package."""

from pathlib import Path

from ..base.files import PathLike, replace_file
from ..training.induce import induce
from ..treebank.read import read_treebank
from .results import Sweep
from .sweep import sweep

TITLE = "A synthetic treebank: its PCFG, reduced by every method"


def demo(output: PathLike) -> Sweep:
    """Write the treebank, its grammar and a sweep of that grammar into a folder."""
    folder = Path(output)
    folder.mkdir(parents=True, exist_ok=True)
    for split in "train", "dev":
        with replace_file(folder / f"synthetic-{split}.mrg") as stream:
            stream.write(Path(__file__).with_name(f"{split}.mrg").read_bytes())
    model = induce(read_treebank(folder / "synthetic-train.mrg"))
    model.save(folder / "synthetic.npz")
    return sweep(model, folder / "synthetic-dev.mrg", folder, n_jobs=1, title=TITLE)  # too small for threads
