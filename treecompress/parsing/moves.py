"""The unary layer one rule at a time, for the algorithms that build a derivation from the top down."""

from typing import NamedTuple

import numpy as np

from ..base.arrays import Flags, Floats, Ints
from ..base.errors import TreecompressError
from ..models.automaton import Automaton
from ..models.model import Model


class Moves(NamedTuple):
    """Each move shows a label and leads from a top state to a bottom state, or on to another top state."""

    parent: Ints  # (moves,)
    child: Ints
    weight: Floats
    label: Ints
    last: Flags  # the child is a bottom state


def unary_moves(member: Automaton, *, viterbi: bool) -> Moves:
    """The raw unary rules where the model has them, as they tell every chain apart; else its closed ones."""
    layer, each = member.unary, np.arange(member.states)
    if layer is not None and layer.steps is None:
        weight = layer.best if viterbi else layer.weight
        return Moves(layer.parent, layer.child, weight, layer.label, np.ones(len(weight), bool))
    stay = Moves(each, each, np.ones(member.states), state_labels(member), np.ones(member.states, bool))
    if layer is None or layer.steps is None:
        return stay
    steps = layer.steps.tocoo()
    go_on = Moves(steps.row, steps.col, steps.data, stay.label[steps.row], np.zeros(steps.nnz, bool))
    return Moves(*map(np.concatenate, zip(stay, go_on)))


def state_labels(member: Automaton) -> Ints:
    """A state that has no label of its own shows that of its largest row in the read-out."""
    readout = member.readout
    if readout.inside is None:
        return readout.label
    return readout.label[(readout.inside * readout.outside).argmax(axis=0)]


def require_nonnegative(model: Model, work: str) -> None:
    if not model.nonnegative:
        raise TreecompressError(f"{work} needs a non-negative model, and this one is signed (as SVTA's are)")
