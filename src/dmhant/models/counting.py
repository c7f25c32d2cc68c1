"""Two models that only count, and that every result in this field should be held against."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dmhant.data.batches import Batch
from dmhant.data.cascades import Cascades, spans
from dmhant.data.memory import Memory
from dmhant.data.splits import Context
from dmhant.models.base import Model
from dmhant.models.settings import ModelSettings, NeighbourSettings
from dmhant.nn.output import blocks


class _Counting(Model):
    logits = False
    has_memory = takes_new_users = True

    def __init__(self, settings: ModelSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.remember(context.cascades)

    def remember(self, cascades: Cascades) -> None:
        self.memory = Memory(cascades, self.context.n_users)


class Popularity(_Counting):
    """score(v) = the number of remembered cascades that hold v."""

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        counts = np.diff(self.memory.user_offsets).astype(np.float32)
        left_out = self.memory.hidden(batch.cascades, batch.is_query) @ self.memory.members
        owners = batch.cascades.owner[batch.host_rows]
        for rows in blocks(len(owners), len(counts)):
            yield torch.as_tensor(counts - left_out[owners[rows]].toarray(), device=batch.users.device)


class CascadeNeighbours(_Counting):
    """The neighbour vote: score(v) = Σ over remembered cascades m that hold v of sim(m)ᵖ / |m|.

    sim(m) = Σ over the prefix's users u_j in m of γ^(i−j) / √(popularity(u_j) + 1).
    """

    settings: NeighbourSettings

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        memory, queries, position = self.memory, batch.cascades, batch.cascades.position
        counts = np.diff(memory.user_offsets)[queries.users]
        joined = memory.cascades.owner[memory.by_user[spans(memory.user_offsets[queries.users], counts)]]
        shape = len(queries.users), len(memory.cascades)
        shared = sparse.csr_array(
            (np.ones(len(joined)), (np.repeat(np.arange(shape[0]), counts), joined)), shape
        )
        shared = shared > memory.hidden(queries, batch.is_query)[queries.owner]
        weighted = sparse.diags_array((shared.sum(axis=1) + 1.0) ** -0.5) @ shared
        for block in blocks(len(batch.host_rows), memory.n_users):
            rows = batch.host_rows[block]
            row, before = (
                np.repeat(np.arange(len(rows)), position[rows] + 1),
                spans(rows - position[rows], position[rows] + 1),
            )
            decay = sparse.csr_array(
                (self.settings.decay ** (rows[row] - before), (row, before)), (len(rows), shape[0])
            )
            votes = (decay @ weighted).power(self.settings.power)
            votes.data /= memory.cascades.lengths[votes.indices]
            yield torch.as_tensor((votes @ memory.members).toarray(), device=batch.users.device)
