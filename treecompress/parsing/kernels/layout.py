"""What the chart kernels are given.

A batch is ``count`` sentences of one length. The spans of one width lie side by side as vector lanes:
lane ``start * count + sentence``. So a left child is in its parent's lane, and a right child a fixed
distance further on. Each width is padded to whole vectors; the widths follow one another from ``row[width]``.

A member has three *stages*, for widths 1, 2 and more. Each keeps only the states, features and components
that can be non-zero at its widths, which is about half of them.
"""

from typing import NamedTuple

import numpy as np

from ...base.arrays import Flags, Floats, Ints

# Columns of ``Program.stages``. A matrix has a place in each pool; a size uses the first number only.
(
    BOTTOMS,  # sizes
    TOPS,
    FEATURES,
    COMPONENTS,
    ITEMS,  # rows of the lifts
    PAIRS,  # for each component: its left and right feature over one word, then over several; -1 for none
    ROOT,
    PARENT,  # components to bottoms
    UNARY,  # bottoms to tops; its place is -1 where they are the same
    FEATURE,  # tops to features
    PARENT_BACK,  # transposes for the outside pass; for Viterbi and the descent, the same matrices by rows
    UNARY_BACK,
    FEATURE_BACK,  # by rows, it has the root as a last feature
    LIFT_INSIDE,  # -1 where the states own their labels
    LIFT_OUTSIDE,
    # For each bracket: how many terms it has, then each one's outside and inside row.
    BRACKET,  # for the descent, by rows: the brackets of each entry of UNARY_BACK
    LABEL,  # in a Viterbi program, the label of each entry of UNARY_BACK
    COLUMNS,
) = range(18)

NO_WEIGHT = -(1 << 28)  # the exponent of a span whose inside vector is zero
SMALLEST_POWER = 1000


class Program(NamedTuple):
    """All members' matrices, in two pools."""

    ints: Ints
    floats: Floats
    stages: Ints  # (members, 3, COLUMNS, 2)
    lanes: Floats  # a vector of ones, then one of zeros
    brackets: int  # how many there are over one word: phrase labels, then tags
    phrases: int
    negligible: float  # 0 for the whole outside pass; else the descent's highest bar


class Words(NamedTuple):
    """The members' lexicons, one under the other, as two matrices in compressed rows."""

    size: int  # rows for each member
    mixture_indptr: Ints
    mixture_indices: Ints
    mixture_data: Floats
    basis_indptr: Ints
    basis_indices: Ints  # bottom states of the first stage
    basis_data: Floats


class Workspace(NamedTuple):
    """One batch's chart. A span's true inside vector is the stored one times ``2 ** exponent``."""

    row: Ints  # (length + 2,) the first lane of each width
    exponent: Floats  # (lanes,) whole numbers, then one width of scratch
    shrink: Floats  # (lanes,) what a span's bottom was multiplied by
    bottom: Floats  # tiles of (states, LANES): those of width 1, then the wider ones
    features: Floats  # (features, lanes): those of width 1, then the wider ones
    gradient: Floats  # the features' outside weights, scaled so that inside times outside is a posterior
    posterior: Floats  # tiles of (brackets, LANES)
    split_scale: Floats  # for one width: tiles of (splits, LANES)
    components: Floats  # for a run of tiles of one width: tiles of (components, LANES)
    values: Floats  # the components' inside values, for all tiles; empty unless the descent needs them
    tiles: Floats  # (4, rows * LANES) scratch
    word: Floats  # float64 scratch for one word's vector


class Trail(NamedTuple):
    """The scratch of ``descent.py``."""

    bars: Floats  # for each length of sentence, the posterior below which the descent stops
    inbox: Ints  # (lanes,) each span's latest message; 0 for none
    messages: Ints  # (messages, 2): the span's message before this one, and the feature
    weights: Floats  # (messages,) float64
    sums: Floats  # (4, rows) float64 sparse vectors, zero between uses
    touched: Ints  # (4, rows + 1) their indices


class Batch(NamedTuple):
    length: int
    sentences: int
    words: Ints  # (sentences * length,) sentence by sentence


class Results(NamedTuple):
    """For each sentence of a call."""

    weight: Floats  # (sentences, members) a mantissa
    exponent: Ints  # (sentences, members)
    nodes: Ints  # (3 * tokens, 3): chain, start and end in preorder, from three times its first token
    node_count: Ints  # -1 where the posteriors overflowed

    @classmethod
    def empty(cls, sentences: int, tokens: int, members: int) -> "Results":
        weight, exponent = np.zeros((sentences, members)), np.zeros((sentences, members), int)
        return cls(weight, exponent, np.empty((3 * tokens, 3), np.int32), np.zeros(sentences, int))

    def lost(self) -> Flags:
        """The sentences to which some member gave no weight that can be trusted."""
        return ~(np.abs(self.weight) > 1e-30).all(axis=1) | (self.node_count < 0)

    def replace(self, sentence: int, token: int, alone: "Results") -> None:
        """Take one sentence's results from a call that had only that sentence."""
        self.weight[sentence], self.exponent[sentence] = alone.weight[0], alone.exponent[0]
        self.nodes[3 * token :][: len(alone.nodes)], self.node_count[sentence] = (
            alone.nodes,
            alone.node_count[0],
        )
