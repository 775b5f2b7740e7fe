"""From and to ``nltk.PCFG``."""

from typing import TYPE_CHECKING

from ..base.errors import TreecompressError
from ..models.model import Model
from .legend import Legend
from .rules import Rule, RuleSet, Word

if TYPE_CHECKING:
    import nltk


def from_nltk(grammar: "nltk.PCFG") -> Model:
    """The model that gives every tree the grammar's own weight."""
    from nltk import Nonterminal

    def rule(production: "nltk.ProbabilisticProduction") -> Rule:
        if not hasattr(production, "prob"):
            raise TreecompressError(f"the rule {production} has no weight; give an nltk.PCFG")
        if not 0 <= production.prob() < float("inf"):
            raise TreecompressError(f"the weight of {production} is not a finite number of at least 0")
        children = (
            str(child.symbol()) if isinstance(child, Nonterminal) else Word(str(child))
            for child in production.rhs()
        )
        return Rule(str(production.lhs().symbol()), tuple(children), production.prob())

    rules = RuleSet("the NLTK grammar", map(rule, grammar.productions()))
    return rules.model({str(grammar.start().symbol()): 1.0}, Legend())
