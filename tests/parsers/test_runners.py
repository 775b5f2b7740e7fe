"""The runners, with small scripts in the place of the peers' programs."""

import math
import sys

import pytest

from parsers import PeerAbsent, PeerFailed, run_peer
from parsers.counts import unbinarise
from treecompress.treebank.read import to_brackets

SENTENCES = [["(", "unseen"], ["("]]
TREE = "(ROOT (S (NP (N -LRB-)) (V unseen)))"


@pytest.fixture
def grammar(tmp_path):
    (tmp_path / "g.gram").write_text("4 ROOT S\n4 S NP+N V\n")
    (tmp_path / "g.lex").write_text("(\tNP+N 1\nUNK\tNP+N 3\tV 4\n")
    return tmp_path / "g.gram"


@pytest.fixture
def program(tmp_path):
    def make(name, given, answer):
        """A program that answers the expected input, and fails on any other."""
        script = f"import sys\nprint({{'': '', {given!r}: {answer!r}}}[sys.stdin.read()], end='')\n"
        (tmp_path / name).write_text(f"#!{sys.executable}\n{script}")
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    return make


def test_nltk(grammar):
    run = run_peer("nltk", None, grammar, SENTENCES)
    assert [to_brackets(unbinarise(tree)) for tree in run.trees] == [TREE, "(ROOT)"]
    assert run.logprobs == pytest.approx([math.log(0.25), -math.inf])


@pytest.mark.parametrize(
    ("name", "given", "answer", "logprobs"),
    [
        ("llncky", "w0 w1\nw0\n", "-1.5\t(S0 (S1 (S2 _w0_) (S3 _w1_)))\n-inf\t(TOP)\n", [-1.5, -math.inf]),
        ("bitpar", "w0\nw1\n\nw0\n\n", '(S0 (S1 (S2 w0)(S3 w1)))\nNo parse for: "w0"\n', None),
    ],
)
def test_viterbi_programs(grammar, program, name, given, answer, logprobs):
    run = run_peer(name, program(name, given, answer).parent, grammar, SENTENCES)
    assert [to_brackets(unbinarise(tree)) for tree in run.trees] == [TREE, "(ROOT)"]
    assert run.logprobs == logprobs and run.startup_seconds > 0
    with pytest.raises(PeerFailed, match="status 1"):
        run_peer(name, program(name, "other", answer), grammar, SENTENCES)
    with pytest.raises(PeerFailed, match="1 trees for 2"):
        run_peer(name, program(name, given, answer.splitlines()[0]), grammar, SENTENCES)


def test_berkeley(grammar, program, monkeypatch):
    java = program("java", "-LRB- unseen\n-LRB-\n", "( (S (NP (N -LRB-)) (V unseen)) )\n(())\n")
    monkeypatch.setenv("PATH", str(java.parent))
    assert list(map(to_brackets, run_peer("berkeley", java, grammar, SENTENCES).trees)) == [TREE, "(ROOT)"]


@pytest.mark.parametrize("name", ["berkeley", "bitpar", "llncky"])
def test_an_absent_peer(grammar, name):
    for install in None, grammar.with_name("nothing"):
        with pytest.raises(PeerAbsent, match=f"{name}: absent"):
            run_peer(name, install, grammar, SENTENCES)
