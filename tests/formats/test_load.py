import gzip
import io
import random
import sys
from contextlib import suppress

import pytest

from tests.formats import test_berkeley as berkeley
from tests.formats import test_bitpar as bitpar
from tests.formats.test_nltk_text import TOY
from tests.grammar_oracles import grammar
from tests.oracles import random_model
from treecompress.base.errors import InputError, TreecompressError
from treecompress.formats.load import is_grammar, load
from treecompress.formats.write import write_grammar


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("wrap", [io.BufferedReader, lambda stream: stream])
@pytest.mark.parametrize("name", ["toy.npz", "toy.pcfg"])
def test_standard_input_is_recognised_and_then_read(tmp_path, monkeypatch, name, pack, wrap):
    write_grammar(grammar(TOY), tmp_path / name)
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(wrap(io.BytesIO(pack((tmp_path / name).read_bytes()))))
    )
    assert is_grammar("-")
    assert load("-").vocabulary == grammar(TOY).vocabulary


@pytest.mark.parametrize(
    "text",
    ["(S (SYM ->))", "( (S (X a->b)))", "%% a -> b\n#BOS 1\n", "#FORMAT 4\n#BOT ORIGIN\n0 a b", "<?xml ?>"],
)
def test_a_treebank_is_not_a_grammar(tmp_path, text):
    (tmp_path / "trees").write_text(text)
    assert not is_grammar(tmp_path / "trees") and not is_grammar(tmp_path)
    with pytest.raises(InputError, match="a treebank, not a model"):
        load(tmp_path / "trees")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pcfg", "", "empty"),
        ("a.npz", "", "empty"),
        ("a.npz", "text", "not a model file"),
        ("a.txt", "The cat sleeps .", "not a model file, nor"),
        ("a.pcfg", "# nothing", "no rules"),
    ],
)
def test_files_of_the_wrong_kind(tmp_path, name, content, cause):
    with pytest.raises(InputError, match="No such file"):
        load(tmp_path / name)
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / name)


def mutate(data, rng):
    start = rng.randrange(len(data))
    source = rng.randrange(len(data))
    piece = rng.choice(
        [b"", data[source : source + 9], b"0", b"9e307", b"\n", b"'", b"\\", b" ", b"\xff", b"_7"]
    )
    return data[:start] + piece + data[start + rng.choice([0, 1, 1, 2, 5, 20, len(data)]) :]


def exported(name):
    def save(folder):
        write_grammar(random_model(0, "unary", states=2), folder / name)
        return folder / name

    return save


def toy(folder):
    (folder / "toy.pcfg").write_bytes(TOY.encode())
    return folder / "toy.pcfg"


def smoothed(folder):
    return berkeley.save(folder, lexicon=berkeley.LEXICON + "N UNK-LC [0.1, 0.2]\nV UNK [0.3]\n")


@pytest.mark.parametrize("save", [toy, bitpar.save, smoothed, exported("a.pcfg"), exported("a.gram")])
def test_a_mutated_grammar_gives_a_sound_model_or_the_librarys_error(tmp_path, save, rounds=120):
    rng, path = random.Random(0), save(tmp_path)
    originals = {file: file.read_bytes() for file in sorted(tmp_path.iterdir())}
    loaded = 0
    for _ in range(rounds):
        file = rng.choice(list(originals))
        file.write_bytes(mutate(originals[file], rng))
        model = None
        with suppress(TreecompressError):
            model = load(path)
        if model:
            model.save(tmp_path / "checked.npz")
            loaded += load(tmp_path / "checked.npz").nonnegative
        file.write_bytes(originals[file])
    assert 0 < loaded < rounds
