"""The descent against the whole outside pass, which ``test_chart.py`` checks by enumeration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import treecompress as tc
from tests.oracles import STORAGES, random_model
from treecompress.parsing import batch, workspace
from treecompress.parsing.chart import Chart, run
from treecompress.parsing.program import Compiled


def posteriors(model, words, negligible):
    """None where the sentence is lost."""
    compiled = Compiled(model)
    program = compiled.program(viterbi=False, negligible=negligible)
    results, space = run(compiled, program, compiled.words, [model.vocabulary.encode(words)], "marginals")
    return None if results.lost()[0] else Chart(compiled, 0, len(words), 1.0, space).posteriors


@pytest.mark.parametrize("storage", STORAGES)
@given(st.integers(0, 10**6), st.lists(st.sampled_from("abc"), min_size=1, max_size=6), st.integers(1, 2))
def test_with_a_low_bar_the_posteriors_are_exact(storage, seed, words, members):
    model = random_model(seed, storage, members, states=4)
    found, expected = (posteriors(model, words, negligible) for negligible in (2e-5, 0))
    assert (found is None) == (expected is None)
    if expected is not None:
        np.testing.assert_allclose(found, expected, atol=4e-3)


def test_what_is_dropped_is_made_up_for(latent, dev_trees):
    model = tc.reduce(latent, rank=40, members=1)
    tags, errors = len(Compiled(model).brackets.phrases), []
    for words in dev_trees.sentences[:30]:
        found, expected = (posteriors(model, words, negligible) for negligible in (5e-3, 0))
        assert found[: len(words), tags:].sum(axis=1).min() > 0.9
        errors.append(np.abs(found - expected).max())
    assert 1e-4 < np.median(errors) < 0.03


def test_a_sentence_that_is_too_flat_takes_the_whole_outside_pass(monkeypatch):
    monkeypatch.setattr(workspace, "_LOWEST_BAR", 0.1)
    monkeypatch.setattr(batch, "_NEGLIGIBLE", 0.1)
    model, words = random_model(1, "cp-unary", states=8), list("abc" * 10)
    assert posteriors(model, words, 0.1) is None
    found, expected = (tc.Parser(model, prune=prune).parse_batch([words])[0] for prune in (None, False))
    assert (found.status, found.brackets) == ("ok", expected.brackets)
