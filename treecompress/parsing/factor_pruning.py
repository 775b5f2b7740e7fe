"""Coarse-to-fine parsing with an ensemble of CP models. The coarse grammar is its first member."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array

from ..base.arrays import Ints
from ..models.automaton import Lexicon
from ..models.storage import CPFactors
from .kernels import spans
from .kernels.layout import Words
from .kernels.spans import Cells, Factors, refine_batch
from .program import Compiled
from .pruning import Pruner, whole_vectors
from .workspace import table


class FactorPruner(Pruner):
    room = (1 << 10, 1 << 15)  # spans
    negligible = 5e-4

    def __init__(self, compiled: Compiled) -> None:
        members, labels = compiled.model.members, len(compiled.model.labels)
        super().__init__(compiled, members[0], members[0].readout.label)
        self._states, self._rank = whole_vectors(max(member.states for member in members)), 0
        roots = np.zeros((len(members), self._states), np.float32)
        indptr = np.zeros((len(members), 4, self._states + 1), int)
        first_state, weights, chains, self._orders = [], [], [], []
        columns: list[Ints] = []
        for index, member in enumerate(members):
            tensor, layer, order = (
                member.transitions,
                member.layer,
                np.argsort(member.readout.label, kind="stable"),
            )
            assert isinstance(tensor, CPFactors)
            self._rank, number = max(self._rank, whole_vectors(tensor.rank)), np.argsort(order)
            roots[index, : member.states] = member.root[order]
            first_state.append(np.searchsorted(member.readout.label[order], np.arange(labels + 1)))
            self._orders.append(eye_array(member.states, format="csr")[:, order])
            entries = csr_array(
                (layer.weight, (layer.child, np.arange(len(layer.child)))), (member.states, len(layer.child))
            )
            for mode, matrix in enumerate(
                part[order] for part in (tensor.parent, tensor.left, tensor.right, entries)
            ):
                indptr[index, mode, : member.states + 1] = matrix.indptr + sum(map(len, columns))
                columns.append(number[layer.parent[matrix.indices]] if mode == 3 else matrix.indices)
                chains.append(layer.label[matrix.indices] if mode == 3 else 0 * matrix.indices)
                weights.append(matrix.data)
        self.factors = Factors(
            *self.coarse_brackets,
            np.array(first_state),
            roots,
            indptr,
            np.concatenate(columns).astype(np.uint32),
            np.concatenate(weights).astype(np.float32),
            np.concatenate(chains).astype(np.int32),
            *self.shown(np.arange(labels)),
            spans.THRESHOLD,
        )

    def lexicons(self, members: list[Lexicon]) -> tuple[Lexicon, list[Lexicon]]:
        return members[0], [lexicon.project(order) for lexicon, order in zip(members, self._orders)]

    def refine(self, room: int, length: int, words: Words, *arguments: Any) -> bool:
        cells = Cells(
            table("cell_at", int, length + 1, length),
            table("spans", int, room + 1, 4),
            table("labels", int, 8 * room + len(self.factors.label_of_bracket)),
            table("states", np.float32, room, 2, self._states),
            table("cell features", np.float32, room, 4, self._rank),
            table("cell components", np.float32, self._rank),
            table("cell outside", np.float32, self._states),
            np.empty(self._states),
        )
        return bool(refine_batch(self.factors, words, cells, *arguments))
