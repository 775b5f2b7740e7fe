"""Sums over all trees: total mass and expected counts; and the weight of one tree."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.arrays import Floats, Sparse
from ..base.errors import DivergenceError
from .automaton import Automaton
from .model import Model

_PLAIN_STEPS = 3000
_NEWTON_STEPS = 60


def _fixed_point(step: Callable[[Floats], Floats], jacobian: Callable[[Floats], Sparse], size: int) -> Floats:
    """The limit of iterating from zero. Newton's method finishes a nearly critical grammar's slow approach."""
    value = np.zeros(size)
    with np.errstate(all="ignore"):
        for iteration in range(_PLAIN_STEPS + _NEWTON_STEPS):
            change = step(value) - value
            if not np.isfinite(change).all():
                break
            if (np.abs(change) <= 1e-14 * (np.abs(value) + 1e-2 * np.abs(value).max())).all():
                return value + change
            if iteration >= _PLAIN_STEPS:
                newton = np.linalg.lstsq(np.eye(size) - jacobian(value).toarray(), change)[0]
                if newton @ change <= 0:  # against the iteration, towards a point that repels it
                    break
                change = newton
            value = value + change
    raise DivergenceError("the sum of the weights of all trees does not converge")


def child_matrix(automaton: Automaton, masses: Floats) -> Sparse:
    """Entry (parent's bottom, child's top): the child's weight, with its sibling summed out."""
    tensor, top = automaton.transitions.factored, automaton.closure @ masses
    left, right = tensor.left[tensor.left_feature], tensor.right[tensor.right_feature]
    return tensor.parent @ (left * (right @ top)[:, None] + right * (left @ top)[:, None]).tocsr()


def state_masses(automaton: Automaton) -> Floats:
    """Each bottom state's weight, summed over all trees."""
    tensor, closure, words = automaton.transitions.factored, automaton.closure, automaton.lexicon.total()

    def step(masses: Floats) -> Floats:
        top = closure @ masses
        return words + tensor.apply(top, top)

    return _fixed_point(step, lambda masses: child_matrix(automaton, masses) @ closure, automaton.states)


def total_mass(model: Model | Automaton) -> float:
    """The sum of the weights of all trees: 1 for a proper PCFG."""
    if isinstance(model, Model):
        return float(np.mean([total_mass(member) for member in model.members]))
    return float(model.root @ model.closure @ state_masses(model))


@dataclass(frozen=True, eq=False)
class Expectations:
    """Inside and outside weights summed over all trees; their product is a state's expected count in a tree."""

    mass: float
    bottom_inside: Floats
    top_inside: Floats
    bottom_outside: Floats  # divided by the mass, as is the next
    top_outside: Floats

    @property
    def bottom_counts(self) -> Floats:
        return self.bottom_inside * self.bottom_outside

    @property
    def top_counts(self) -> Floats:
        return self.top_inside * self.top_outside


def expectations(automaton: Automaton) -> Expectations:
    bottom = state_masses(automaton)
    top = automaton.closure @ bottom
    mass = float(automaton.root @ top)
    if mass == 0:
        raise DivergenceError("the grammar derives no sentence")
    descend = (automaton.closure @ child_matrix(automaton, bottom)).T.tocsr()
    try:
        outside = _fixed_point(lambda top: automaton.root / mass + descend @ top, lambda _: descend, len(top))
    except DivergenceError:
        raise DivergenceError("the grammar's trees have no finite expected size") from None
    return Expectations(mass, bottom, top, automaton.closure.T @ outside, outside)


def tree_log_weight(model: Model | Automaton, postfix: Sequence[int | None]) -> tuple[float, float]:
    """The sign and the log magnitude of an unlabelled binary tree's weight.

    In ``postfix`` a word id is a leaf, and None joins the two trees before it.
    """
    if isinstance(model, Model):
        signs, logs = np.array([tree_log_weight(member, postfix) for member in model.members]).T
        scale = logs.max() if signs.any() else 0.0
        return _signed_log(np.mean(signs * np.exp(logs - scale)), scale)
    words = np.array([word for word in postfix if word is not None])
    leaves = iter(model.lexicon.vectors(np.maximum(words, 0)) * (words >= 0)[:, None])
    stack: list[Floats] = []
    scale = 0.0
    for word in postfix:
        if word is None:
            right = stack.pop()
            top = model.closure @ model.transitions.factored.apply(stack.pop(), right)
        else:
            top = model.closure @ next(leaves)
        size = np.abs(top).max() or 1.0
        stack.append(top / size)
        scale += math.log(size)
    return _signed_log(model.root @ stack.pop(), scale)


def _signed_log(value: float, scale: float) -> tuple[float, float]:
    return (math.copysign(1, value), math.log(abs(value)) + float(scale)) if value else (0.0, -math.inf)


def tree_weight(model: Model | Automaton, tree: Any) -> float:
    """The weight of an unlabelled binary tree, given as nested pairs of word ids."""
    backwards, pending = [], [tree]
    while pending:
        node = pending.pop()
        backwards.append(None if isinstance(node, tuple) else node)
        pending.extend(node if isinstance(node, tuple) else ())
    sign, log_weight = tree_log_weight(model, backwards[::-1])
    return sign * math.exp(log_weight)
