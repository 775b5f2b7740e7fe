import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treecompress import InputError, LimitError
from treecompress.treebank.graphs import MAX_GAPS
from treecompress.treebank.read import read_treebank

# "Darüber muss, ( nachgedacht werden.": both verb phrases have a gap, and punctuation hangs from nothing.
WORDS = [
    ("Darüber", "PROAV", "MO", 500),
    ("muss", "VMFIN", "HD", 502),
    (",", "$,", "--", 0),
    ("nachgedacht", "VVPP", "HD", 500),
    ("(", "$(", "--", 0),
    ("werden", "VAINF", "HD", 501),
    (".", "$.", "--", 0),
]
PHRASES = [("#500", "VP", "OC", 501), ("#501", "VP", "OC", 502), ("#502", "S", "--", 0)]
TREE = "(S (PROAV Darüber) (VMFIN muss) ($, ,) (VP (VP (VVPP nachgedacht)) ($-LRB- -LRB-) (VAINF werden))) ($. .)"


def export(version=3, rows=WORDS + PHRASES):
    lemma = "--\t" * (version == 4)
    body = "".join(f"{name}\t\t{lemma}{label}\t--\t{edge}\t{parent}\n" for name, label, edge, parent in rows)
    return f"#BOS 1 2 3\n{body}#EOS 1\n"


def tiger(encoding="utf-8"):
    rows = WORDS + PHRASES
    terminals = [f'<t id="n{at}" word="{word}" pos="{tag}"/>' for at, (word, tag, _, _) in enumerate(WORDS)]
    phrases = [
        f'<nt id="n{len(WORDS) + at}" cat="{label}">'
        + "".join(
            f'<edge label="{row[2]}" idref="n{child}"/>'
            for child, row in enumerate(rows)
            if row[3] == 500 + at
        )
        + '<secedge label="X" idref="n0"/></nt>'
        for at, (_, label, _, _) in enumerate(PHRASES)
    ]
    lines = [
        f'<?xml version="1.0" encoding="{encoding}"?>',
        "<corpus><body><s><graph><terminals>",
        *terminals,
    ]
    return "\n".join(
        [*lines, "</terminals><nonterminals>", *phrases, "</nonterminals></graph></s></body></corpus>"]
    )


FILES = {
    "export 3": export(3),
    "export 4": export(4),
    "header": "%% note\n#FORMAT 4\n#BOT ORIGIN\n0 here\n#EOT ORIGIN\n" + export(4),
    "secondary edges": export(3).replace("\t500\n", "\t500\tSB\t502 %% a comment\n"),
    "spaces": re.sub("\t+", "  ", export(4)),
    "tiger": tiger(),
    "tiger with a root": tiger().replace(
        "</nonterminals>",
        '<nt id="r" cat="VROOT">'
        + "".join(f'<edge idref="n{at}"/>' for at in (2, 4, 6, 9))
        + "</nt></nonterminals>",
    ),
}


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_crossing_branches_are_raised(read, lines, text):
    assert read(text, "corpus").counts == {"crossing phrases": 2}
    resaved = "\ufeff\r\n" + text.replace("\n", " \r\n\r\n").replace("ü", "u\u0308")
    assert lines(text, "corpus") == lines(resaved, "corpus") == [TREE]


def test_xml_declares_its_encoding(read, lines):
    assert lines(tiger("ISO-8859-1").encode("latin-1")) == [TREE]
    assert lines(tiger("UTF-16").encode("utf-16"), encoding="utf-16") == [TREE]
    with pytest.raises(InputError, match="--encoding"):
        read(tiger("no-such"))


def test_edges_as_function_tags(lines):
    assert lines(export(), keep_function_tags=True) == [TREE.replace("(VP", "(VP-OC")]


def test_awkward_words_and_labels(lines):
    rows = [("#500", "X", "--", 500), ("New York", "X", "--", 500), ("#2017", "X", "--", 500)]
    assert lines(export(3, [*rows, ("#500", "R-SIMPX", "--", 0)])) == [
        "(R-SIMPX (X #500) (X New\xa0York) (X #2017))"
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (export().replace("#EOS 1\n", ""), ":1: .*no #EOS"),
        (export().replace("HD\t502", "HD\t509"), ":3: the parent #509"),
        (export(4).replace("--\tVMFIN", "VMFIN"), ":3: expected export 4 columns"),
        (export().replace("S\t--\t--\t0", "S\t--\t--\t500"), ":1: .*own ancestor"),
    ],
)
def test_malformed_export(read, lines, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text + export())
    assert lines(export() + text + export(), skip_malformed=True) == [TREE, TREE]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('idref="n3"', 'idref="x"', ":11: an edge leads to 'x'"),
        ('idref="n3"', 'idref="n1"', "one parent"),
        (' pos="VMFIN"', "", ":4: <t> has no pos"),
        ('<t id="n1"', '<t id="n0"', "used twice"),
        ("</corpus>", "", "malformed XML"),
        ("<corpus>", '<!DOCTYPE corpus [<!ENTITY a "b">]><corpus>', "entities"),
        ("<body>", '<body><subcorpus external="file:a.xml"/>', "another file"),
    ],
)
def test_malformed_xml(read, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(tiger().replace(old, new))


def test_limit_on_gaps(read):
    rows = [("a", "N", "--", 500 + at % 2) for at in range(2 * MAX_GAPS + 3)]
    with pytest.raises(LimitError, match="gaps"):
        read(export(3, [*rows, ("#500", "A", "--", 501), ("#501", "B", "--", 0)]))


@given(st.data())
def test_any_graph_keeps_its_words_and_its_continuous_phrases(data):
    size = data.draw(st.integers(1, 6))
    above = [data.draw(st.integers(at + 1, size)) for at in range(size)]  # `size` is the root
    parents = data.draw(st.lists(st.integers(0, size - 1), min_size=1, max_size=9))
    rows = [(f"w{at}", "N", "--", 500 + parent) for at, parent in enumerate(parents)]
    rows += [(f"#{500 + at}", f"P{at}", "--", 0 if up == size else 500 + up) for at, up in enumerate(above)]
    yields = {}
    for position, phrase in enumerate(parents):
        while phrase < size:
            yields.setdefault(f"P{phrase}", []).append(position)
            phrase = above[phrase]

    (tree,) = read_treebank("graph", text=export(3, rows)).flat
    assert tree.words == tuple(f"w{at}" for at in range(len(parents)))
    assert sorted(label for label, _, _ in tree.brackets) == sorted(yields)
    for label, start, end in tree.brackets:
        assert set(range(start, end)) <= set(yields[label])
        if yields[label][-1] - yields[label][0] < len(yields[label]):
            assert list(range(start, end)) == yields[label]
