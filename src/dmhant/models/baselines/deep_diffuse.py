"""DeepDiffuse (Islam et al., ICDM 2018): who joins next and when, from an LSTM with attention."""

import numpy as np
import torch
from torch import Tensor

from dmhant import nn
from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import SequenceModel
from dmhant.models.baselines.common import earlier, gaps, prefix_means, squares, table
from dmhant.models.baselines.settings import DeepDiffuseSettings


def log_density(level: Tensor, slope: Tensor, wait: Tensor) -> Tensor:
    """log f(g) of a point process whose rate, g after the last event, is exp(ρ + κg)."""
    return level + slope * wait - level.exp() * torch.expm1(slope * wait) / slope


class DeepDiffuse(SequenceModel):
    """An LSTM reads [user; time since the last]; attention pools its states; a second LSTM step gives h."""

    def __init__(self, settings: DeepDiffuseSettings, context: Context) -> None:
        super().__init__(settings, context)
        width, linear, relu = settings.width, torch.nn.Linear, torch.nn.ReLU()
        waits = gaps(*map(torch.from_numpy, (context.cascades.times, context.cascades.position))).numpy()
        self.unit = float(np.median(waits[waits > 0])) if (waits > 0).any() else 1.0
        self.embedding, self.drop = table(context.n_users, width, 1.0), nn.Dropout(settings.dropout)
        self.lstm = torch.nn.LSTM(width + 1, width, batch_first=True)
        self.attend = torch.nn.Sequential(linear(width, width), torch.nn.Tanh(), linear(width, 1, bias=False))
        self.glimpse = torch.nn.Sequential(linear(width, width), relu, linear(width, width), relu)
        self.core = torch.nn.LSTMCell(width, width)
        self.level, self.log_slope = linear(width, 1), torch.nn.Parameter(torch.tensor([-3.0]))  # ρ, log κ
        self.output = nn.Output(width, context.class_counts)

    def waits(self, batch: Batch) -> Tensor:
        """(P, 1) gaps on a logarithmic scale, in units of the median one; NaN where unknown."""
        return (gaps(batch.times, batch.position) / self.unit).log1p().to(self.embedding.dtype)[:, None]

    def encode(self, batch: Batch) -> Tensor:
        x = torch.cat(
            [self.drop(self.embedding.index_select(0, batch.users)), self.waits(batch).nan_to_num()], 1
        )
        states = self.drop(batch.unpad(self.lstm(batch.pad(x))[0]))
        pooled = prefix_means(batch, states, self.attend(states).clamp(-5, 5))
        return self.drop(self.core(self.drop(self.glimpse(pooled)))[0])

    def loss(self, batch: Batch) -> Tensor:
        hidden, waits, weights = self.encode(batch), self.waits(batch), list(self.parameters())
        timed = ~waits.isnan() & (batch.users != batch.users.roll(1))[:, None]  # A repeated user is no event.
        density = log_density(earlier(batch, self.level(hidden)), self.log_slope.exp(), waits.nan_to_num())
        return (
            self.output.loss(hidden.index_select(0, batch.rows), batch)
            - self.settings.time_weight * (density * timed).sum() / timed.sum().clamp(min=1)
            + self.settings.penalty * squares(weights) / (2 * len(weights))
        )
