"""All that a model is judged by: accuracy, perplexity, distance from a reference, size and speed."""

import math
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..base.arrays import Floats
from ..base.errors import DivergenceError, LimitError, TreecompressError
from ..base.report import log
from ..base.threads import thread_count
from ..formats.load import load
from ..models.model import Model
from ..models.tree_weights import Postfix, tree_log_weights
from ..parsing.batch import BatchParser
from ..parsing.output import Parse
from ..treebank.binarise import postfix
from ..treebank.read import Source, read_treebank
from ..treebank.tree import ROOT_LABELS, FlatTree, Treebank
from .brackets import score
from .distance import check_comparable, l2_distance
from .mass import normaliser
from .scores import Score, f1_of

_LENGTHS = {"1-10": (1, 10), "11-20": (11, 20), "21-30": (21, 30), "31-40": (31, 40), "41+": (41, math.inf)}


def evaluate(
    model: Any,
    treebank: Source,
    *,
    reference: Any = None,
    max_length: int | None = None,
    decode: str = "mbr",
    prune: bool | None = None,
    n_jobs: int | None = -1,
    **reading: Any,
) -> dict[str, Any]:
    """Parse a treebank's sentences of up to ``max_length`` words, and return the figures as JSON values.

    A figure that does not exist is None: ``paper_perplexity`` and ``l2_distance`` without a ``reference``,
    and any other with its reason in ``note``. ``reading`` goes to `read_treebank`.
    """
    encoding = reading.get("encoding", "utf-8")
    model = load(model, encoding=encoding)
    reference = None if reference is None else load(reference, encoding=encoding)
    benchmark = Benchmark(read_gold(treebank, max_length, **reading), reference)
    figures = benchmark.measure(model, decode=decode, prune=prune, n_jobs=n_jobs)
    if figures["note"]:
        log.warning("%s", figures["note"])
    return figures


def read_gold(treebank: Source, max_length: int | None, **reading: Any) -> Treebank:
    """The trees to measure on, of which there must be one."""
    gold = read_treebank(treebank, **reading).up_to(max_length)
    if not len(gold):
        raise TreecompressError(
            f"the treebank has no sentence of up to {max_length or 'any number of'} words"
        )
    return gold


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Gold trees and a reference model. The work on the reference is shared by all models measured."""

    gold: Treebank
    reference: Model | None = None

    def measure(
        self, model: Model, *, decode: str = "mbr", prune: bool | None = None, n_jobs: int | None = -1
    ) -> dict[str, Any]:
        if self.reference is not None:
            check_comparable(model, self.reference)
        parser = BatchParser(model, decode=decode, prune=prune, n_jobs=n_jobs)
        parses, speed = _timed(parser, self.gold.sentences)
        scored = score_parses(self.gold, parses, model)
        logs = np.array([-np.inf if parse.logprob is None else parse.logprob for parse in parses])
        if any(parse.pruned for parse in parses):
            signs, logs = parser.log_weights(self.gold.sentences)
            logs[signs <= 0] = -np.inf

        mass, log_mass, mass_note = normaliser(model, int(scored.lengths.max()))
        perplexity, distance, notes = None, None, [mass_note] if mass_note else []
        if log_mass is not None:
            logs_used = np.where(logs > -np.inf, logs - log_mass, _random_words(model, scored.lengths))
            perplexity = _exp(-logs_used.sum() / scored.lengths.sum())
        if self.reference is not None:
            try:
                distance = l2_distance(model, self.reference, n_jobs)
            except (DivergenceError, LimitError) as error:
                notes.append(f"no l2 distance: {error}")
        return {
            "sentences": len(parses),
            "words": int(scored.lengths.sum()),
            **{name: value for name, value in scored.as_dict().items() if not name.startswith("unlabelled_")},
            "unlabelled_f1": scored.unlabelled_f1,
            "f1_by_length": _by_length(scored),
            "perplexity": perplexity,
            "paper_perplexity": self._paper_perplexity(model, log_mass or 0.0),
            "l2_distance": distance,
            "total_mass": mass,
            "nonpositive": int(np.isneginf(logs).sum()),
            "fallbacks": sum(parse.status == "fallback" for parse in parses),
            "states": sum(member.states for member in model.members),
            "parameters": model.parameters,
            "lexicon_parameters": sum(member.lexicon.parameters for member in model.members),
            **speed,
            "note": "; ".join(notes) or None,
        }

    @cached_property
    def _reference_trees(self) -> tuple[list[Postfix], Floats]:
        """The distinct unlabelled binary trees, and the reference's log weight of each."""
        assert self.reference is not None
        encode, direction = self.reference.vocabulary.encode, self.reference.transform.direction
        trees: list[Postfix] = list(
            dict.fromkeys(tuple(postfix(tree, encode(tree.words), direction)) for tree in self.gold.flat)
        )
        signs, logs = tree_log_weights(self.reference, trees)
        return trees, np.where(signs > 0, logs, -np.inf)

    def _paper_perplexity(self, model: Model, log_mass: float) -> float | None:
        if self.reference is None or np.isneginf(self._reference_trees[1]).all():
            return None
        trees, exact = self._reference_trees
        signs, logs = (
            (np.isfinite(exact), exact) if model is self.reference else tree_log_weights(model, trees)
        )
        words = (np.array([len(tree) for tree in trees]) + 1) // 2
        # There are fewer than 4 ** (n - 1) binary trees over n words.
        backed_off = _random_words(model, words) - (words - 1) * math.log(4)
        # A tree that neither model has is no loss, and takes no share.
        logs = np.where(signs > 0, logs - log_mass, np.where(np.isfinite(exact), backed_off, -np.inf))
        shares, known = np.exp(exact - np.logaddexp.reduce(exact)), np.isfinite(exact)
        return _exp(-shares[known] @ (logs - np.logaddexp.reduce(logs))[known])


def score_parses(gold: Treebank, parses: list[Parse], model: Model) -> Score:
    """The default scorer, on what the parser returned."""

    def below_root(tree: FlatTree) -> FlatTree:
        wrapped = model.root_label is None and tree.brackets and tree.brackets[0][0] in ROOT_LABELS
        return tree._replace(brackets=tree.brackets[1:]) if wrapped else tree

    return score(gold, Treebank(below_root(parse.flat) for parse in parses))


def _timed(parser: BatchParser, sentences: list[tuple[str, ...]]) -> tuple[list[Parse], dict[str, float]]:
    parser.parse_batch(sentences[:: -(-len(sentences) // 4)])  # compilation is not parsing
    cpu_clock = time.thread_time if thread_count(parser.n_jobs) == 1 else time.process_time
    clocks = {"sentences_per_second": time.perf_counter, "sentences_per_cpu_second": cpu_clock}
    starts = {name: clock() for name, clock in clocks.items()}
    parses = parser.parse_batch(sentences)
    return parses, {name: len(parses) / max(clock() - starts[name], 1e-6) for name, clock in clocks.items()}


def _random_words(model: Model, lengths: Floats) -> Floats:
    """The back-off: each word, and the sentence's end, is drawn uniformly from the vocabulary and the end."""
    return -(lengths + 1) * math.log(len(model.vocabulary) + 1)


def _by_length(scored: Score) -> dict[str, float]:
    bins = {
        name: (low <= scored.lengths) & (scored.lengths <= high) for name, (low, high) in _LENGTHS.items()
    }
    return {name: f1_of(scored.counts[chosen]) for name, chosen in bins.items() if chosen.any()}


def _exp(value: float) -> float | None:
    return math.exp(value) if value < 709 else None
