"""NLTK's ``ViterbiParser``, in this process."""

import inspect
import math
import time
from collections.abc import Sequence
from pathlib import Path

from .counts import read_counts
from .peer import NO_TREE, Run


def parse(install: str | Path | None, grammar: Path, sentences: Sequence[Sequence[str]]) -> Run:
    started = time.process_time()
    from nltk import PCFG, Nonterminal, ProbabilisticProduction, ViterbiParser

    counts = read_counts(grammar)
    totals = counts.totals()
    rules = [(count, parent, list(map(Nonterminal, children))) for count, parent, children in counts.rules]
    rules += [(count, tag, [word]) for word, tags in counts.lexicon.items() for tag, count in tags]
    productions = [
        ProbabilisticProduction(Nonterminal(parent), children, prob=count / totals[parent])
        for count, parent, children in rules
    ]
    # Releases that have a time limit give up on long sentences unless it is lifted.
    no_limit = {"max_time": None} if "max_time" in inspect.signature(ViterbiParser).parameters else {}
    parser = ViterbiParser(PCFG(Nonterminal("S0"), productions), **no_limit)
    ready = time.process_time()

    trees, logprobs = [], []
    for sentence in sentences:
        words = counts.encode(sentence)
        best = parser.parse_one(words) if all(word in counts.lexicon for word in words) else None
        trees.append(counts.decode(str(best.pformat()), sentence) if best else NO_TREE)
        logprobs.append(math.log(best.prob()) if best and best.prob() else -math.inf)
    return Run(trees, logprobs, time.process_time() - started, ready - started)
