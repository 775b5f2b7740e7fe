"""Outside parsers behind one call. Each runs from the user's own install; none is part of this project."""

from collections.abc import Sequence
from pathlib import Path

from . import berkeley, bitpar, llncky, viterbi
from .peer import PeerAbsent, PeerFailed, Run

__all__ = ["PEERS", "PeerAbsent", "PeerFailed", "Run", "run_peer"]

PEERS = {"berkeley": berkeley.parse, "bitpar": bitpar.parse, "llncky": llncky.parse, "nltk": viterbi.parse}


def run_peer(
    name: str, install: str | Path | None, grammar: str | Path, sentences: Sequence[Sequence[str]]
) -> Run:
    """Parse tokenised sentences with a peer, or raise `PeerAbsent`.

    ``install`` is Berkeley's jar, or the ``bitpar`` or ``llncky`` program; NLTK needs none. ``grammar``
    is a ``.gr`` file for Berkeley, and for the others a BitPar ``.gram`` with its ``.lex`` beside it.
    """
    if not all(sentences):
        raise ValueError("peers stop or lose their place at an empty sentence")
    run = PEERS[name](install, Path(grammar), sentences)
    if len(run.trees) != len(sentences):
        raise PeerFailed(f"{name} wrote {len(run.trees)} trees for {len(sentences)} sentences")
    return run
