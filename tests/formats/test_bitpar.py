import gzip

import pytest
from pytest import approx

from tests.grammar_oracles import shown_trees
from treecompress.base.errors import InputError
from treecompress.formats.load import load
from treecompress.models.expectations import total_mass

RULES = "3 S NP V NP\n1 S NP\n2 NP N\n"
LEXICON = "(\tN 1\nfish\tN 3\tV 2\nNew York\tNP 2\n"
TREE = {"(S (NP New York) (V fish) (NP (N fish)))": 0.75 * 0.5 * 0.5 * 0.75}


def save(folder, rules=RULES, lexicon=LEXICON, **others):
    for suffix, text in {"gram": rules, "lex": lexicon, **others}.items():
        (folder / f"toy.{suffix}").write_bytes(text.encode())
    return folder / "toy.gram"


@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: "\ufeff\n" + text.replace("\n", " \r\n\r\n"),
        lambda text: text.replace("3\tV", "3 V").replace(" NP", "\t NP"),
    ],
)
def test_counts_are_normalised_over_rules_and_words_together(tmp_path, change):
    model = load(save(tmp_path, change(RULES), change(LEXICON)))
    assert shown_trees(model, ["New York", "fish", "fish"]) == approx(TREE)


def test_gzipped_files_and_a_lexicon_without_tabs(tmp_path):
    (tmp_path / "toy.gram.gz").write_bytes(gzip.compress(b"1 S N N\n"))
    (tmp_path / "toy.lex.gz").write_bytes(gzip.compress("10\u00a0000 N 1\n".encode()))
    assert load(tmp_path / "toy.gram.gz").vocabulary.words == ("10\u00a0000",)


def test_start_symbols_come_from_the_start_file(tmp_path):
    assert shown_trees(load(save(tmp_path, start="NP\n")), ["("]) == {"(NP (N ())": 0.125}
    several = shown_trees(load(save(tmp_path, start="NP 1\nV 3\n")), ["fish"])
    assert several == approx({"(NP (N fish))": 0.25 * 0.375, "(V fish)": 0.75})


def test_an_undefined_symbol_and_its_lost_mass_are_reported(tmp_path, caplog):
    assert total_mass(load(save(tmp_path, RULES + "4 S ADV NP\n"))) == approx(0.5)
    assert "no rules for ADV" in caplog.text and "0.5 of the mass is lost" in caplog.text


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"rules": RULES + "S NP V\n"}, r"toy\.gram:4: expected a weight"),
        ({"rules": RULES + "1 S\n"}, r"toy\.gram:4: S has an empty rule"),
        ({"rules": "1 S --> NP V\n"}, r"toy\.gram:1: .*no arrow"),
        ({"lexicon": "fish\tN 3 V\n"}, r"toy\.lex:1: expected a word"),
        ({"lexicon": "fish\tN V\n"}, r"toy\.lex:1: expected a weight"),
        ({"lexicon": ""}, r"toy\.lex: the lexicon is empty"),
        ({"start": "VP 1\n"}, "start symbol VP has no rules"),
        ({"legend": "[]"}, r"toy\.legend: damaged legend"),
    ],
)
def test_faults_are_named(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        load(save(tmp_path, **files))


def test_the_lexicon_must_lie_beside_the_grammar(tmp_path):
    path = save(tmp_path)
    with pytest.raises(InputError, match=r"give the \.gram file"):
        load(tmp_path / "toy.lex")
    (tmp_path / "toy.lex").unlink()
    with pytest.raises(InputError, match=r"toy\.lex is missing"):
        load(path)


def test_reference_grammars(shared):
    model = load(shared / "reference" / "gum-h1.gram.gz")
    assert (model.parameters, model.root_label, model.members[0].unary) == (7945, "ROOT", None)
    model = load(shared / "formats" / "bitpar" / "pcc40.gram")
    assert (len(model.vocabulary), model.root_label, total_mass(model)) == (2675, "VROOT", approx(1))
