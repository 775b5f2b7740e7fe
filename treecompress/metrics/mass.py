"""What sentence weights are divided by to give probabilities."""

import math
from typing import NamedTuple

import numpy as np

from ..base.arrays import Floats
from ..base.errors import DivergenceError
from ..models.automaton import Automaton
from ..models.expectations import total_mass
from ..models.model import Model


class Normaliser(NamedTuple):
    total_mass: float | None  # None if the sum diverges
    log: float | None  # of the divisor; None if there is none
    note: str | None = None


def length_masses(automaton: Automaton, longest: int) -> Floats:
    """The summed weight of all sentences of 1, 2, ... and ``longest`` words."""
    tensor, tops = automaton.transitions.factored, np.zeros((automaton.states, longest))
    tops[:, 0] = automaton.closure @ automaton.lexicon.total()
    for length in range(1, longest):
        splits = tensor.components(tops[:, :length], tops[:, length - 1 :: -1])
        tops[:, length] = automaton.closure @ (tensor.parent @ splits.sum(axis=1))
    return automaton.root @ tops


def normaliser(model: Model, longest: int) -> Normaliser:
    """The total mass. A signed model often has none, and then the magnitudes of each length's mass stand in."""
    try:
        mass = total_mass(model)
    except DivergenceError:
        mass = None
    if mass is not None and mass > 0:
        return Normaliser(mass, math.log(mass))
    cause = f"the total mass {'diverges' if mass is None else 'is not positive'}"
    with np.errstate(over="ignore", invalid="ignore"):
        partial = np.abs(np.mean([length_masses(member, longest) for member in model.members], axis=0)).sum()
    if not 0 < partial < math.inf:
        return Normaliser(mass, None, f"no perplexity: {cause}")
    return Normaliser(mass, math.log(partial), f"{cause}, so perplexity uses that of lengths up to {longest}")
