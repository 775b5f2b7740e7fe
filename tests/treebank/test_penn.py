import nltk
import pytest

from treecompress import InputError, LimitError, TreecompressError
from treecompress.treebank.building import MAX_DEPTH, MAX_WORDS
from treecompress.treebank.read import from_brackets, read_treebank, to_brackets, to_nltk
from treecompress.treebank.tree import FlatTree

CLEAN = ["(S (NP (D the) (N café)) (VP (V shuts)))", "(S (SYM #) (N <b>) (SYM %%) (: ;;))"]


@pytest.mark.parametrize(
    "wrapper", ["{}", "( {})", "({})", "(ROOT {})", "(TOP {})", "( (ROOT {}) )", "(S1 {})"]
)
def test_any_root_gives_the_same_tree(read, wrapper):
    assert read(wrapper.format("(S (N a))")).flat == (FlatTree(("a",), ("N",), (("S", 0, 1),)),)


def test_a_root_may_have_several_children_or_one_word(lines):
    assert lines("( (S (N a)) (S (N b)) )\n(N a)\n(ROOT (N a))") == ["(S (N a)) (S (N b))", "(N a)", "(N a)"]


@pytest.mark.parametrize(
    "text",
    [
        " ".join(CLEAN),
        "".join(CLEAN),
        "\r\n\r\n".join(CLEAN),
        "\r".join(CLEAN),
        "\ufeff" + "\n\ufeff".join(CLEAN) + "\n\x1a",
        "\n".join(CLEAN).replace(" ", "\n\t"),
        "\n".join(CLEAN).replace(" ", "\n"),
        "\n".join(CLEAN).replace("(", "( ").replace(")", " )"),
        "\n".join(CLEAN).replace("é", "e\u0301"),
        "*x*x*x*\n*x*  Copyright (C) 1995 *x*\n\n" + "\n".join(CLEAN),
        "%% one (two\n  ;; three)\n" + " # (X y)\n".join(CLEAN) + "\n// end",
        "/*\n(X y)\n*/\n" + "\n/~*\ntext (of it)\n*~/\n".join(CLEAN),
        "<DOC>\n<DATE>1996</DATE>\n<S ID=1>\n" + "\n</S>\n<S ID=2>\n".join(CLEAN) + "\n</S>",
    ],
)
def test_layout_does_not_matter(lines, text):
    assert lines(text) == CLEAN


def test_only_ascii_space_separates(read):
    (tree,) = read("(S (CD 10\xa0000) (SYM \\) (X \u3000) (X \u2028) (X \x85) (X \x1f))").flat
    assert tree.words == ("10\xa0000", "\\", "\u3000", "\u2028", "\x85", "\x1f")


@pytest.mark.parametrize(
    "label", ["-LRB-", "PRP$", "ADVP|PRT", "P+D", "N^D^SG", "@X", "$-LRB-", "--", "=", ";"]
)
def test_labels_survive(lines, label):
    assert lines(f"({label} ({label} a) (N b))") == [f"({label} ({label} a) (N b))"]


def test_function_tags_and_empty_elements_go(read, lines):
    text = "(S (NP-SBJ=2 (N a)) (NP;*SBJ* (N-HD *)) (SBAR (-NONE- 0) (S (NP (-NONE- *T*-1)))) (CD 0))\n(S (-NONE- *))"
    assert lines(text) == ["(S (NP (N a)) (NP (N *)) (CD 0))"]
    assert read(text).counts == {"function tags": 3, "empty elements": 3, "wordless records": 1}
    assert lines(text, keep_function_tags=True) == ["(S (NP-SBJ (N a)) (NP;*SBJ* (N-HD *)) (CD 0))"]
    assert lines(text, drop_labels=["NP"]) == ["(S (CD 0))"]


FAULTS = {
    "(S (NP New York))": "more than one word",
    "(S (N a) (HYPH ))": "holds no word",
    "(S (N a) ())": "holds no word",
    "(S (N a) b)": "'b' stands outside",
    "(S (N a) # (N b))": "'#' stands outside",
    "(S a (N b))": "not closed before",
    "(S (NP (N a))": "never closed",
    "( (S (NP (N a)))": "never closed",
    "(S (N a))) (VP (V b))": "no opening one",
    "(S (N a) ( (N b)))": "no label",
}


@pytest.mark.parametrize("good", ["(S (N a))", "( (S\n  (N a)))"])
@pytest.mark.parametrize(("bad", "cause"), FAULTS.items())
def test_a_malformed_tree_is_an_error_or_is_skipped(read, lines, good, bad, cause):
    text = f"%% header\n{good}\n\n{bad}\n{good}\n{good}\n"
    with pytest.raises(InputError, match=cause) as caught:
        read(text)
    assert caught.value.line == 4 + good.count("\n")
    assert lines(text, skip_malformed=True) == ["(S (N a))"] * 3
    assert read(text, skip_malformed=True).counts["malformed trees"] >= 1


def test_skipping_makes_no_trees_of_unindented_fragments(lines):
    good, bad = "( (S\n(NP (N a))\n(VP (V b))\n))\n", "( (S\n(NP (N a)\n(VP (V b))\n))\n"
    assert lines(good + bad + good, skip_malformed=True) == ["(S (NP (N a)) (VP (V b)))"] * 2


def test_lines_are_right_past_the_first_chunk(read):
    with pytest.raises(InputError, match=":30001:"):
        read("(S (NP (N é)))\n" * 30_000 + "(S (N a b))")


def deep(depth):
    return "(S " * depth + "(N a)" + ")" * depth


def flat(length):
    return "(S" + " (N a)" * length + ")"


@pytest.mark.parametrize("text", [deep(2000), flat(2000), "(S (N a) " * 2000 + ")" * 2000], ids=range(3))
def test_large_trees(read, text):
    treebank = read(text)
    assert to_brackets(treebank.flat[0]).replace(" ", "") == f"(ROOT{text})".replace(" ", "")
    assert read_treebank(list(treebank)) == treebank


@pytest.mark.parametrize(("make", "limit"), [(deep, MAX_DEPTH), (flat, MAX_WORDS)])
def test_limits(read, make, limit):
    assert len(read(make(limit))) == 1
    with pytest.raises(LimitError, match=f":1: .* limit of {limit:,}"):
        read(make(limit + 1))


def test_parser_output_is_read_as_it_stands():
    tree = from_brackets("(E (E-1 t) or (F (G t) and))")
    assert tree == FlatTree(("t", "or", "t", "and"), ("E-1", "", "G", ""), (("E", 0, 4), ("F", 2, 4)))
    assert from_brackets(to_brackets(tree)) == tree
    assert to_nltk(tree) == nltk.Tree.fromstring(to_brackets(tree))
    for line in "(S (N a)", "(N a))":
        with pytest.raises(TreecompressError, match="bracket"):
            from_brackets(line)
