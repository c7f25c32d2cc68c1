"""Embedded-IC (Bourigault et al., WSDM 2016): independent cascades, with probabilities from distances."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.models.base import Model
from dmhant.models.baselines.common import total_hazards
from dmhant.models.baselines.settings import EmbeddedICSettings

DRAWS = 512  # Users drawn per step to stand for everyone who stayed out.
FLOOR = -60  # Of logits, so that no hazard rounds to zero.


def _factors(vectors: Tensor, sending: bool) -> Tensor:
    """(n, d + 1) rows such that a sender's times a receiver's is −z₀ − w₀ − ‖z − w‖²."""
    bias, place = vectors[:, :1], vectors[:, 1:]
    own, ones = -bias - place.square().sum(1, keepdim=True), torch.ones_like(bias)
    return torch.cat([2 * place, own, ones] if sending else [place, ones, own], 1)


def _hazards(logits: Tensor) -> Tensor:
    """−log(1 − p)."""
    return softplus(logits.clamp(min=FLOOR))


class EmbeddedIC(Model):
    """p_uv = σ(−z_u0 − w_v0 − ‖z_u − w_v‖²), and P(v | S) = 1 − Π over S of (1 − p_uv).

    The loss is the negative log-likelihood, whose gradient is that of the paper's stochastic EM step.
    """

    def __init__(self, settings: EmbeddedICSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.sender, self.receiver = (
            torch.nn.Parameter(torch.empty(rows, settings.width).uniform_(-0.1, 0.1))
            for rows in (context.n_users, context.n_classes)
        )
        if settings.prior:  # The p_uv that is likeliest if distances count for nothing
            lengths = context.cascades.lengths
            exposures = lengths @ np.minimum(lengths * settings.outsiders / context.n_users, 1)
            self.receiver.data[:, 0] += torch.tensor(np.log(exposures / (context.class_counts + 0.5)))

    def loss(self, batch: Batch) -> Tensor:
        senders = _factors(self.sender.index_select(0, batch.users), sending=True)
        joiners = _factors(self.receiver.index_select(0, batch.targets), sending=False)
        joiners = torch.zeros_like(senders).index_copy(0, batch.rows, joiners)
        logits = (
            (batch.pad(joiners) @ batch.pad(senders).mT).flatten(0, 1).index_select(0, batch.slot[batch.rows])
        )
        sizes = batch.prefixes.stops - batch.prefixes.starts
        active = torch.arange(batch.longest, device=sizes.device) < sizes[:, None]
        joined = -torch.expm1(-(_hazards(logits) * active).sum(1))

        n_users, n_cascades = self.context.n_users, len(batch.cascades)
        drawn = torch.randint(n_users, (DRAWS,), device=sizes.device)
        following = batch.users.index_copy(0, batch.rows, batch.targets)
        inside = (batch.users[:, None] == drawn) | (following[:, None] == drawn)
        members = senders.new_zeros(n_cascades, DRAWS).index_add_(0, batch.cascade, inside.to(senders.dtype))
        hazards = _hazards(senders @ _factors(self.receiver.index_select(0, drawn), sending=False).T)
        stayed_out = torch.zeros_like(members).index_add(0, batch.cascade, hazards) * (members == 0)
        n_rows = torch.bincount(batch.cascade[batch.rows], minlength=n_cascades)
        outsiders = (n_rows * self.settings.outsiders).clamp(max=n_users)
        return (stayed_out.mean(1) @ outsiders.to(senders.dtype) - joined.log().sum()) / len(batch.rows)

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        """log(−log(1 − P)): the same order as P, without ties where P rounds to 1."""
        senders = _factors(self.sender[batch.users], sending=True)
        receivers = _factors(self.receiver, sending=False).T
        totals = total_hazards(batch, lambda at: _hazards(senders[at] @ receivers), len(self.receiver))
        return (sums.log() for sums in totals)
