import pytest

from treecompress.treebank.write import write_treebank

RECORDS = """( (CODE header_1.0))
( (META (AUTHOR Someone)) (ID text,0))
( (IP-MAT (CODE <,>) (META ) (NP-SBJ *T*-1) (C 0) (WNP-1 0) (NP-OB1 *を*) (CONJ *)
          (N^N^SG (N^N^SG Haus) (CONJ und) (N+N^N^SG Hof-Tor))
          (NUM^A^SG 0) (SYM *) (, -))
  (META draft) (ID text,1))
( (META (NP-SBJ (NPR Anna)) (VB geht)) (ID text,2))
"""
CLEAN = [
    "(IP (N (N Haus) (CONJ und) (N+N Hof-Tor)) (NUM 0) (SYM *) (, -))",
    "(META (NP (NPR Anna)) (VB geht))",
]


@pytest.mark.parametrize("name", ["text.psd", "text.txt"])
def test_metadata_and_traces_never_become_words(read, lines, name):
    assert lines(RECORDS, name) == CLEAN
    counts = read(RECORDS, name).counts
    assert (counts["wordless records"], counts["empty elements"], counts["metadata nodes"]) == (2, 5, 8)


def test_options(lines):
    assert "(N^N^SG (N^N^SG Haus)" in lines(RECORDS, keep_morphology=True)[0]
    assert lines(RECORDS, drop_labels=["META"]) == CLEAN[:1]
    assert lines("(NP (N^A a/b))", keep_morphology=False, lemma_separator="/") == ["(NP (N a))"]


def test_a_file_without_ids_is_known_by_its_name_or_its_traces(lines):
    assert lines("( (IP (C 0) (N a)))", "text.psd") == ["(IP (N a))"]
    assert lines("( (IP (NP *T*-1) (C 0) (N a)))") == ["(IP (N a))"]


@pytest.mark.parametrize(
    ("leaves", "words"),
    [
        ("Häuser=Haus ist=sein === *=* 0=0 a@= Oster-Tag=Ostertag .", "Häuser ist = * 0 a@ Oster-Tag ."),
        ("menn-maður er-vera --- ,-, A-B-a-b *-* -", "menn er - , A-B * -"),
        ("a well-known e=mc2 and far-off result - here", "a well-known e=mc2 and far-off result - here"),
    ],
)
def test_lemmas_go_only_where_the_corpus_has_them(read, leaves, words):
    text = "( (IP " + " ".join(f"(N {leaf})" for leaf in leaves.split()) + ") (ID x))"
    assert read(text).sentences == [tuple(words.split())]
    assert read(text, lemma_separator="").sentences == [tuple(leaves.split())]


def test_a_cleaned_copy_is_not_cleaned_again(read, tmp_path):
    treebank = read("( (IP (N *=*) (N a=b) (N c=d) (N 0=0)) (ID x))")
    write_treebank(treebank, tmp_path / "copy.psd")
    assert read((tmp_path / "copy.psd").read_text(), "again.psd") == treebank
