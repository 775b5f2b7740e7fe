"""A model's sizes, as the ``info`` command prints them."""

from typing import Any

from ..base.errors import DivergenceError
from .expectations import total_mass
from .model import Model
from .storage import CPFactors, DenseTensor, SparseRules

_STORAGES = {SparseRules: "sparse", DenseTensor: "dense", CPFactors: "cp"}


def info(model: Model) -> dict[str, Any]:
    """``states`` and ``rank`` are the largest member's; the counts of parameters are over all members."""
    members = model.members
    lifts = [
        lift
        for member in members
        for lift in (member.readout.inside, member.readout.outside)
        if lift is not None
    ]
    try:
        mass = total_mass(model)
    except DivergenceError:
        mass = None
    return {
        "storage": ", ".join(sorted({_STORAGES[type(member.transitions)] for member in members})),
        "members": len(members),
        "states": max(member.states for member in members),
        "rank": max((_rank(member.transitions) for member in members), default=0) or None,
        "parameters": model.parameters,
        "lexicon_parameters": sum(member.lexicon.parameters for member in members),
        "readout_parameters": sum(lift.nnz for lift in lifts),
        "words": len(model.vocabulary.words),
        "unknown_word_classes": len(model.vocabulary.classes),
        "labels": len({label for chain in model.labels for label in chain}),
        "nonnegative": model.nonnegative,
        "total_mass": mass,
        "made_by": model.notes,
    }


def _rank(transitions: object) -> int:
    """CP's number of components, a dense tensor's number of states, and 0 for rules."""
    if isinstance(transitions, DenseTensor):
        return len(transitions.weights)
    return transitions.rank if isinstance(transitions, CPFactors) else 0
