"""Build a benchmark corpus's splits under a data folder.

python -m corpora.prepare gum DATA
python -m corpora.prepare keyaki DATA --checkout KeyakiTreebank
"""

import hashlib
import re
from pathlib import Path

import click

import treecompress as tc

from .splits import CORPORA, SPLITS

SHA256 = {
    "ipchg": {
        "train": "3218b984e87f2b31f317cd07d9050d45a16e230973db6da0e160ccdd71fa5de1",
        "dev": "1dd6b0f60a3f3386ddb6d3ea6a314172649ff714a9a82e7e20f8aa3c48c3c42b",
        "test": "114f8839b8c6f19a1b36d961bad24c0e58991860ca54acf34109d836cda6743c",
    },
    "keyaki": {
        "train": "4a1f20e4069e94fc37524b1a23eb6d64a635989e82bf3385209691af536169b4",
        "dev": "d55de39a2bc24ee5f10c7f265d560c8367a5016171b1032802164cfcdd9c594a",
        "test": "25ce155f359627eb908ccf48392247e87da0f5c0fc8c178eba8a9e1f5b1aa372",
    },
}


def documents(name: str, checkout: Path) -> list[Path]:
    if name == "ipchg":
        return list(checkout.glob("texts-NHG/*.txt"))
    return [
        path for path in checkout.glob("treebank/*.psd") if _is_open(checkout / f"metadata/{path.stem}.txt")
    ]


def _is_open(metadata: Path) -> bool:
    """Whether every text of a Keyaki file is in the public domain, or Creative Commons for any use."""
    terms = re.findall(r"^terms of use: *(.*)", metadata.read_text("utf-8"), re.MULTILINE)
    return bool(terms) and all(
        term.startswith(("Public domain", "Creative Commons")) and "Non-Commercial" not in term
        for term in terms
    )


def split_documents(paths: list[Path]) -> dict[str, list[Path]]:
    """In the order of their names, the fifth of every ten documents is for dev and the tenth for test."""
    splits: dict[str, list[Path]] = {split: [] for split in SPLITS}
    for number, path in enumerate(sorted(paths, key=lambda path: path.name)):
        splits[{4: "dev", 9: "test"}.get(number % 10, "train")].append(path)
    return splits


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(CORPORA))
@click.argument("data", type=click.Path(file_okay=False, path_type=Path))
@click.option("--checkout", type=click.Path(exists=True, path_type=Path), help="A clone of ipchg or keyaki.")
def main(name: str, data: Path, checkout: Path | None) -> None:
    if name not in SHA256:
        tc.fetch(name, data / name)
        return
    if checkout is None:
        raise click.UsageError(f"{name} needs --checkout; corpora/README.md names the repository and commit")
    splits = split_documents(documents(name, checkout))
    contents = {split: b"".join(map(Path.read_bytes, paths)) for split, paths in splits.items()}
    if {split: hashlib.sha256(content).hexdigest() for split, content in contents.items()} != SHA256[name]:
        raise click.ClickException(f"{checkout} is not {name} at the commit that corpora/README.md names")
    (data / name).mkdir(parents=True, exist_ok=True)
    for split, content in contents.items():
        (data / name / f"{split}.psd").write_bytes(content)


if __name__ == "__main__":
    main()
