import gzip
import logging
import subprocess
import sys

import nltk
import pytest

from treecompress import InputError, TreecompressError
from treecompress.treebank.read import is_treebank, read_treebank

TEXT = "(S (N café))\n(S (NP-SBJ (N b)) (V c))\n"


def test_files_folders_and_lists(read, tmp_path):
    (tmp_path / "all/00").mkdir(parents=True)
    first, second = TEXT.splitlines()
    (tmp_path / "all/00/a.mrg.gz").write_bytes(gzip.compress(first.encode()))
    (tmp_path / "all/b.txt").write_text(second)
    (tmp_path / "all/README.txt").write_text("Not (a tree)")
    (tmp_path / "all/._b.mrg").write_bytes(b"\0")
    treebank = read(TEXT)
    assert read_treebank(tmp_path / "all") == treebank
    assert read_treebank([tmp_path / "all/00", nltk.Tree.fromstring(second)]) == treebank
    assert read_treebank([treebank[:1], treebank.flat[1]]) == treebank
    assert read_treebank(treebank) is treebank


def test_a_treebank_is_a_sequence_of_nltk_trees(read):
    treebank = read(TEXT)
    assert treebank[-1] == nltk.Tree.fromstring("(ROOT (S (NP (N b)) (V c)))")
    assert treebank.up_to(1) + treebank[1:] == treebank
    assert read_treebank(iter(treebank)) == treebank
    assert read_treebank(treebank[0]) == treebank[:1]


def test_brackets_in_objects_are_escaped():
    tree = nltk.Tree("S", [nltk.Tree("$(", ["f(x)"])])
    assert read_treebank([tree])[0].pos() == [("f-LRB-x-RRB-", "$-LRB-")]


@pytest.mark.parametrize(
    "bad", [nltk.Tree("NP", ["New", "York"]), nltk.Tree("HYPH", []), nltk.Tree("N", [3]), 3]
)
def test_malformed_objects(bad):
    trees = [nltk.Tree("N", ["a"]), bad]
    with pytest.raises(TreecompressError, match="tree 2: "):
        read_treebank(trees)
    assert read_treebank(trees, skip_malformed=True).counts == {"malformed trees": 1}


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_other_encodings(read, encoding):
    with pytest.raises(InputError, match=r"trees\.mrg.*--encoding"):
        read(TEXT.encode(encoding))
    assert read(TEXT.encode(encoding), encoding=encoding) == read(TEXT)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no trees"),
        (b"%% only this\n", "no trees"),
        (b"\nThe cat (Tom) sleeps", ":2: expected a bracketed tree"),
        (b"S -> 'a' [1.0]", "expected a bracketed tree"),
        (b"PK\x03\x04\xff", "model file"),
        (gzip.compress(TEXT.encode())[:-9], "gzip"),
    ],
)
def test_files_of_the_wrong_kind(read, tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content, "file")
    assert cause == "gzip" or not is_treebank(tmp_path / "file")


@pytest.mark.parametrize("text", [TEXT, "# note\n" + TEXT, "%% note\n#BOS 1\n", "<corpus>"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_is_treebank(tmp_path, text, encoding):
    (tmp_path / "file").write_text(text, encoding)
    assert is_treebank(tmp_path / "file")


def test_what_was_cleaned_is_shown(read, caplog):
    with caplog.at_level(logging.INFO, "treecompress"):
        read(TEXT + "(S (N a b))", skip_malformed=True)
    assert "trees.mrg:3: " in caplog.text
    assert "2 trees, 3 words; cleaned 1 function tag" in caplog.text


def test_standard_input_can_be_asked_about_and_then_read_without_nltk():
    script = (
        "import sys; from treecompress.treebank.read import *;"
        "print(is_treebank('-'), len(read_treebank('-')), 'nltk' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script], input=gzip.compress(TEXT.encode()))
        == b"True 2 False\n"
    )
