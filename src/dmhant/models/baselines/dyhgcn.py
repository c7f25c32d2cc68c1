"""DyHGCN (Yuan et al., ECML-PKDD 2020): graph convolution on growing snapshots of follows and reposts."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dmhant import nn
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import GC2, TAG, attend_over_time, counted, table
from dmhant.models.baselines.settings import DyHGCNSettings


def snapshots(context: Context, time: nn.TimeSlices) -> list[sparse.csr_array]:
    """Snapshot k has the follows, and a repost edge between consecutive users for the slices before k."""
    users, later = context.cascades.users, np.flatnonzero(context.cascades.position > 0)
    slices = time.of_events(context.cascades)[later]
    seen = (later[slices < k] for k in range(len(time) + 1))
    return [context.follows + counted(users[at], users[at - 1], context.n_users).sign() for at in seen]


class DyHGCN(SequenceModel):
    """An event reads its user from the last snapshot before its time, or attends over all up to that one."""

    def __init__(self, settings: DyHGCNSettings, context: Context) -> None:
        super().__init__(settings, context)
        width, self.time = settings.width, nn.TimeSlices(context.cascades, settings.slices)
        self.gc = GC2(snapshots(context, self.time), width, 0.5)
        if settings.soft:
            self.moments = table(len(self.time) + 1, width)  # θ
        self.positions, self.drop = nn.Positions(context.max_length, TAG), nn.Dropout(settings.dropout)
        self.block = nn.SelfAttention(width + TAG, settings.heads, 0.1, settings.head_width)
        self.output = nn.Output(width + TAG, context.class_counts)

    def graph_states(self) -> tuple[Tensor, ...]:
        return (self.gc.spread(),)

    def read(self, batch: Batch) -> Tensor:
        """(P, d) each user as the graph knew them at their event."""
        latest = self.time(batch.times, batch.position)[:, None]
        wanted = torch.arange(len(self.time) + 1, device=latest.device) if self.settings.soft else latest
        rows = wanted.minimum(latest) * self.context.n_users + batch.users[:, None]
        rows, index = np.unique(rows.flatten().cpu().numpy(), return_inverse=True)
        x = self.gc(self.states()[0], rows).index_select(0, torch.as_tensor(index, device=latest.device))
        if not self.settings.soft:
            return x
        return attend_over_time(x.unflatten(0, (len(latest), -1)), self.moments, latest[:, 0])

    def encode(self, batch: Batch) -> Tensor:
        x = torch.cat([self.read(batch), self.positions(batch.position)], 1)
        return self.drop(self.block(batch, self.drop(x)))
