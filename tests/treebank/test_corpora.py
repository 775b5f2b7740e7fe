from pathlib import Path
from xml.etree import ElementTree

import pytest

from corpora.prepare import documents, split_documents
from corpora.splits import SPLITS, read_split
from treecompress.models.vocabulary import escape
from treecompress.treebank.binarise import binarise, unbinarise
from treecompress.treebank.read import read_treebank

COUNTS = {
    "gum": [(10_224, 177_410), (1_575, 28_119), (1_464, 28_397)],
    "craft": [(18_951, 493_380), (2_780, 67_652), (9_099, 232_619)],
    "ipchg": [(17_446, 412_328), (1_215, 46_458), (1_690, 46_440)],
    "keyaki": [(14_573, 287_135), (2_786, 44_667), (810, 19_615)],
}


@pytest.mark.parametrize("name", COUNTS)
def test_real_treebanks(shared, name):
    splits = [read_split(shared, name, split) for split in SPLITS]
    assert [(len(split), split.n_words) for split in splits] == COUNTS[name]
    assert all(unbinarise(binarise(tree), tree.words) == tree for tree in splits[1].flat)


def test_real_graphs(shared):
    third, fourth = (
        read_treebank(shared / f"formats/export/pcc40.v{version}.export.gz") for version in (3, 4)
    )
    assert third == fourth and (len(third), third.n_words) == (504, 7_562)
    for path in (shared / "formats/tigerxml").glob("*.xml"):
        words = [word for sentence in read_treebank(path).sentences for word in sentence]
        written = [element.get("word") for element in ElementTree.parse(path).iter("t")]
        assert words == list(map(escape, written))
    assert read_treebank(shared / "formats/tigerxml/maz-00001.xml") == third[:15]


def test_unofficial_splits():
    splits = split_documents([Path(f"{number:02}.psd") for number in reversed(range(20))])
    assert [path.stem for path in splits["dev"] + splits["test"]] == ["04", "14", "09", "19"]
    assert len(splits["train"]) == 16


def test_only_open_keyaki_texts_are_taken(tmp_path):
    (tmp_path / "treebank").mkdir()
    (tmp_path / "metadata").mkdir()
    for name, terms in enumerate(["Public domain", "fair use", "Creative Commons Non-Commercial"]):
        (tmp_path / f"treebank/{name}.psd").touch()
        (tmp_path / f"metadata/{name}.txt").write_text(
            f"terms of use: Creative Commons\nterms of use: {terms}\n"
        )
    assert documents("keyaki", tmp_path) == [tmp_path / "treebank/0.psd"]
