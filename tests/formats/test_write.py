from dataclasses import replace

import nltk
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.grammar_oracles import grammar, sentence_weight, sentences, shown_trees
from tests.oracles import STORAGES, random_model
from treecompress.base.errors import LimitError, TreecompressError
from treecompress.formats import unfolding
from treecompress.formats.load import load
from treecompress.formats.nltk_text import to_nltk
from treecompress.formats.write import write_grammar
from treecompress.models.expectations import total_mass
from treecompress.models.model import Transform
from treecompress.models.vocabulary import Vocabulary

NAMES = ["toy.pcfg", "toy.gram", "toy.gram.gz"]
AWKWARD = [
    "PRP$",
    "ADVP|PRT",
    "P+D",
    "N^D^SG",
    "@NP",
    "-LRB-",
    "''",
    "'\"",
    "1\\/2",
    "#",
    "->",
    "ROOT",
    "_0",
    "A",
]
texts = st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=3)


def round_trip(model, path):
    write_grammar(model, path)
    if path.suffix == ".pcfg":
        nltk.PCFG.fromstring(path.read_bytes().decode())
    return load(path)


def assert_same_trees(model, back, longest=3):
    mass = total_mass(model)
    assert back.vocabulary == model.vocabulary
    for words in sentences(model, longest):
        assert shown_trees(back, words) == approx(
            {tree: w / mass for tree, w in shown_trees(model, words).items()}
        )


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("members", [1, 2])
def test_every_storage_reads_back_normalised(tmp_path, name, storage, members):
    model = random_model(3, storage, members, words=2, states=2)
    assert_same_trees(
        model, round_trip(model, tmp_path / name), longest=2 + (members == 1 and storage != "cp-unary")
    )


@pytest.mark.parametrize("name", NAMES)
@given(
    labels=st.lists(st.lists(texts, max_size=2).map(tuple), min_size=3, max_size=3),
    words=st.lists(texts, min_size=2, max_size=2, unique=True),
    root=st.none() | texts,
)
def test_any_label_and_word_reads_back(tmp_path, name, labels, words, root):
    model = replace(
        random_model(1, "rules", words=2),
        labels=tuple(labels),
        vocabulary=Vocabulary(tuple(words)),
        root_label=root,
    )
    assert_same_trees(model, round_trip(model, tmp_path / name), longest=2)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "text",
    [
        "E -> E 'or' E [8.1e-06] | 't' [0.9999919]",
        "S -> A A A [0.5] | A [0.5]; A -> S [0.2] | A [0.1] | 'a' [0.7]",
        "S -> S S [0.9] | 'a' [0.1]",
        "ROOT -> S [0.5] | S S [0.5]; S -> S S [0.9] | 'a' [0.1]",
        "ROOT -> A [0.25] | A 'b' A [0.5] | 'b' [0.25]; A -> 'a' [1]",
        "S -> A [0.25] | B [0.75]; A -> 'a' [1]; B -> A A [1]",
    ],
)
def test_an_imported_grammar_keeps_its_weights(tmp_path, name, text):
    model = grammar(text)
    back = round_trip(model, tmp_path / name)
    assert back.root_label == model.root_label
    for words in sentences(model, 3):
        assert shown_trees(back, words) == approx(shown_trees(model, words), rel=1e-12)


def test_long_rules_are_written_as_they_were_read(tmp_path):
    write_grammar(grammar("S -> A A A [1]; A -> 'a' [0.25] | 'b' [0.75]"), tmp_path / "toy.gram")
    assert (tmp_path / "toy.gram").read_text() == "1.0\tS\tA\tA\tA\n"
    assert (tmp_path / "toy.lex").read_text() == "a\tA 0.25\nb\tA 0.75\n"


@pytest.mark.parametrize("name", NAMES[:2])
def test_unknown_word_classes_and_the_transform_survive(tmp_path, name):
    vocabulary, transform = Vocabulary(("b", "a"), ("UNK",), "learnt", ("B", "A")), Transform("left", 1, 0)
    model = replace(random_model(0, "rules"), vocabulary=vocabulary, transform=transform)
    back = round_trip(model, tmp_path / name)
    assert (back.vocabulary, back.transform) == (vocabulary, transform)
    assert sentence_weight(back, ["unseen"]) == approx(sentence_weight(model, ["unseen"]) / total_mass(model))


def test_nltk_parses_with_a_converted_cp_model():
    model = random_model(2, "cp")
    best = next(nltk.ViterbiParser(to_nltk(model)).parse(list("abc")))
    assert best.prob() == approx(
        max(shown_trees(model, list("abc"), viterbi=True).values()) / total_mass(model)
    )


def test_refusals_leave_no_file(tmp_path, monkeypatch):
    model = random_model(0, "dense")
    for source, name, cause in [
        (random_model(0, "dense", signed=True), "toy.pcfg", "signed"),
        (grammar("S -> S S [2] | 'a' [3]"), "toy.gram", "cannot be normalised"),
        (model, "toy.grammar", "read, but not written"),
        (model, "toy.txt", "does not tell"),
    ]:
        with pytest.raises(TreecompressError, match=cause):
            write_grammar(source, tmp_path / name)
    with pytest.raises(TreecompressError, match="several files"):
        write_grammar(model, "-", "bitpar")
    monkeypatch.setattr(unfolding, "MAX_RULES", 10)
    with pytest.raises(LimitError, match="over 10 rules"):
        write_grammar(model, tmp_path / "toy.pcfg")
    assert not list(tmp_path.iterdir())
