"""The model `evidence`: score(v | prefix) = f(evidence(v, prefix)), with one small f for all users."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dmhant.data.batches import Batch, batch_of
from dmhant.data.cascades import Cascades
from dmhant.data.dataset import Dataset
from dmhant.data.splits import Context
from dmhant.evidence.gatherer import ROW_FACTS, Gatherer
from dmhant.evidence.kinds import KINDS, SHARED
from dmhant.models.base import Model, Stage
from dmhant.models.settings import EvidenceSettings
from dmhant.nn.output import blocks
from dmhant.ops.perceptron import perceptron
from dmhant.util.errors import ConfigError

CHUNK = 4096  # Candidates whose evidence is held at once in ranking.
SHORTLIST, SHORTLIST_FROM = 2048, 250_000  # Its draws, and the users and events from which ranking uses one.


class Evidence(Model):
    has_memory = takes_new_users = True
    settings: EvidenceSettings
    shift: Tensor
    scale: Tensor
    limits: Tensor

    def __init__(self, settings: EvidenceSettings, context: Context) -> None:
        super().__init__(settings, context)
        if settings.live and context.clock != "absolute":
            raise ConfigError(f"model.live needs an absolute clock, and this data's is {context.clock!r}.")
        self.live = context.split == "time" if settings.live is None else settings.live
        self.gatherer = Gatherer(context, self.live)
        large = context.n_users + len(context.cascades.users) >= SHORTLIST_FROM
        self.shortlist = SHORTLIST * large if settings.shortlist is None else settings.shortlist
        if self.shortlist:
            self.notes = (
                f"Evidence is read for a shortlist of up to {self.shortlist:,} users (model.shortlist).",
            )
        first, second = settings.hidden
        self.prefix = nn.Sequential(
            nn.Linear(ROW_FACTS, 32), nn.SiLU(), nn.Linear(32, first + len(KINDS) + 1)
        )
        self.first = nn.Linear(len(KINDS), first, bias=False)
        self.second = nn.Linear(first, second)
        self.last = nn.Linear(second, 1, bias=False)
        for weight in self.prefix[2].parameters():
            weight.data[first:] = 0
        # Standardisation of the evidence and then of the row facts, and the range of facts that training saw.
        self.register_buffer("shift", torch.zeros(len(KINDS) + ROW_FACTS))
        self.register_buffer("scale", torch.zeros(len(KINDS) + ROW_FACTS))
        self.register_buffer("limits", torch.zeros(2, ROW_FACTS))

    def remember(self, cascades: Cascades) -> None:
        self.gatherer.remember(cascades)

    def stages(self) -> list[Stage]:
        """The scorer has few weights, so it needs about as many steps whatever the size of the data."""
        lessons = self.settings.lessons
        epochs = max(round(lessons / self.context.cascades.n_targets), 2)
        return [Stage("", self, {"epochs": epochs}, targets=lessons // 2 + 1)]

    def begin_epoch(self, epoch: int) -> None:
        if epoch > 1:
            return
        cascades = self.context.cascades
        some = torch.randperm(len(cascades))[: int(4000 / cascades.lengths.mean()) + 16].numpy()
        sample = self.gatherer.sample(batch_of(cascades.take(some), self.context), 16, vary=True)
        evidence, facts = torch.from_numpy(sample.evidence).flatten(0, 1), torch.from_numpy(sample.row_facts)
        deviation = torch.cat([evidence.std(0, correction=0), facts.std(0, correction=0)])
        groups = (
            [kind.group for kind in KINDS]
            + [""] * (ROW_FACTS - len(SHARED))
            + [kind.group for kind in SHARED]
        )
        used = torch.tensor([group not in self.settings.without for group in groups]) & (deviation > 1e-4)
        self.shift.copy_(torch.cat([evidence.mean(0), facts.mean(0)]))
        self.scale.copy_(used / deviation.clamp(min=0.3))
        self.limits.copy_(torch.stack(facts.aminmax(dim=0)))

    def read_prefix(self, facts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From (R, facts): the first layer's bias, the weights of a linear skip, and the logit of the end."""
        k = len(KINDS)
        standard = (facts.clamp(*self.limits) - self.shift[k:]) * self.scale[k:]
        bias, skip, end = self.prefix(standard).split([self.first.out_features, k, 1], dim=1)
        return (
            bias - self.first.weight @ (self.shift[:k] * self.scale[:k]),
            skip * self.scale[:k] * 0.3,
            end[:, 0],
        )

    def read_evidence(self, evidence: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
        """(R, n, kinds) → (R, n) logits."""
        first = self.first.weight * self.scale[: len(KINDS)]
        return perceptron(
            evidence, first, bias, self.second.weight, self.second.bias, self.last.weight[0], skip
        )

    def sampled(self, batch: Batch, draws: int) -> tuple[Tensor, ...]:
        """Drawn candidates, their logits, the corrections for a sampled softmax, and the logit of the end."""
        sample = self.gatherer.sample(batch, draws, vary=self.training)
        users, evidence, corrections, facts = (
            torch.as_tensor(part, device=self.shift.device) for part in sample
        )
        bias, skip, end = self.read_prefix(facts)
        return users, self.read_evidence(evidence, bias, skip), corrections, end

    def loss(self, batch: Batch) -> Tensor:
        _, logits, corrections, end = self.sampled(batch, self.settings.draws)
        is_end = batch.targets == self.context.n_users
        losses = -(logits + corrections).log_softmax(1)[:, 0].masked_fill(is_end, 0)
        if self.context.end_symbol:
            losses = losses + functional.binary_cross_entropy_with_logits(
                end, is_end.float(), reduction="none"
            )
        return losses.mean()

    def parts(self, batch: Batch) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Blocks of rows, with their (rows, N) logits and the (rows,) log odds of the end."""
        device, rows = self.shift.device, self.gatherer.rows(batch)
        for block in blocks(len(batch.rows), self.context.n_users):
            lines, ends = [], []
            for _ in range(block.start, block.stop):
                bias, skip, end = self.read_prefix(torch.as_tensor(next(rows), device=device)[None])
                lines.append(self._line(bias, skip))
                ends.append(end)
            yield block, torch.cat(lines), torch.cat(ends)

    def _line(self, bias: Tensor, skip: Tensor) -> Tensor:
        """(1, N) logits at the row that the gatherer has reached. Users off a shortlist get its lowest."""
        users = self.gatherer.shortlist(self.shortlist) if self.shortlist else np.arange(self.context.n_users)
        chunks = (self.gatherer.describe(users[at : at + CHUNK]) for at in range(0, len(users), CHUNK))
        logits = torch.cat(
            [self.read_evidence(chunk.to(bias.device)[None], bias, skip) for chunk in chunks], 1
        )
        if not self.shortlist:
            return logits
        everyone = logits.amin(1, keepdim=True).repeat(1, self.context.n_users)
        return everyone.index_copy_(1, torch.as_tensor(users, device=bias.device), logits)

    def with_end(self, logits: Tensor, end: Tensor, batch: Batch, rows: slice) -> Tensor:
        """Add the end symbol's column, if there is one, so that it has the given odds against all users."""
        if not self.context.end_symbol:
            return logits
        return torch.column_stack(
            [logits, end + batch.prefixes[rows].mask(logits).logsumexp(1).clamp(min=-1e30)]
        )

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        return (self.with_end(logits, end, batch, rows) for rows, logits, end in self.parts(batch))

    def explain(
        self, query: Batch, users: Sequence[Sequence[int]], dataset: Dataset
    ) -> list[list[dict[str, Any]]]:
        from dmhant.evidence.explain import explanations

        return explanations(self, query, users, dataset)
