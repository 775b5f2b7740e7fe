"""From a model's label chains to the brackets that scoring counts."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..base.arrays import Ints, Sparse
from ..models.groups import is_latent
from ..models.model import Chain, Model
from .kernels.mbr import Decoder

#: A bracket is shown when its posterior is above this. F1 is best a little under half of the F1 itself, which
#: is higher for latent grammars.
THRESHOLD, LATENT_THRESHOLD = 0.33, 0.4


def _phrases(chain: Chain) -> list[tuple[str, int]]:
    """A label that a chain repeats is a new bracket each time."""
    return [(label, chain[:position].count(label)) for position, label in enumerate(chain)]


class Brackets:
    """Numbers the phrase brackets, then the tags, of the labels that occur over one word and over several."""

    def __init__(self, labels: Sequence[Chain], word_labels: Ints, wide_labels: Ints) -> None:
        self.labels = labels
        over_words, wide = [labels[label] for label in word_labels], [labels[label] for label in wide_labels]
        stacks = sorted({chain[:-1] for chain in over_words} | set(wide))
        self.phrases = sorted({phrase for chain in stacks for phrase in _phrases(chain)})
        self.tags = sorted({chain[-1:] for chain in over_words})
        self.binary = () not in wide
        self._ids = {bracket: index for index, bracket in enumerate([*self.phrases, *self.tags])}
        self._longer = [chain for chain in stacks if len(chain) > 1]
        #: What the decoder's chain numbers mean.
        self.chains: list[Chain] = [*((label,) for label, _ in self.phrases), *self.tags, *self._longer]

    def __len__(self) -> int:
        return len(self._ids)

    def _incidence(self, lists: Sequence[Sequence[Any]], columns: int) -> Sparse:
        """A chain that cannot occur at the width may name brackets that do not exist; they are left out."""
        ids = [
            [self._ids[each] for each in brackets if self._ids.get(each, columns) < columns]
            for brackets in lists
        ]
        flat, indptr = np.array(list(itertools.chain(*ids)), np.int32), np.cumsum([0, *map(len, ids)])
        return csr_array((np.ones(len(flat)), flat, indptr), shape=(len(lists), columns))

    def of_items(self, item_labels: Ints, one_word: bool) -> Sparse:
        """Shape (items, brackets): the brackets that each item shows."""
        distinct, which = np.unique(item_labels, return_inverse=True)
        chains = [self.labels[label] for label in distinct]
        if one_word:
            return self._incidence([[*_phrases(chain[:-1]), chain[-1:]] for chain in chains], len(self))[
                which
            ]
        return self._incidence([_phrases(chain) for chain in chains], len(self.phrases))[which]

    def decoder(self, model: Model) -> Decoder:
        longer = self._incidence([_phrases(chain) for chain in self._longer], len(self))
        chains = longer.indptr.astype(int), longer.indices.astype(int)
        threshold = LATENT_THRESHOLD if is_latent(model.members[0], model.labels) else THRESHOLD
        rooted = model.root_label is not None
        return Decoder(
            len(self), len(self.phrases), len(model.members), threshold, self.binary, rooted, *chains
        )
