"""DMHANT+: the paper's network, and the evidence scorer beside it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from dmhant.data.batches import Batch
from dmhant.data.cascades import Cascades
from dmhant.data.dataset import Dataset
from dmhant.data.splits import Context
from dmhant.models.base import Model, Stage
from dmhant.models.dmhant import DMHANT
from dmhant.models.evidence import Evidence
from dmhant.models.settings import EVIDENCE_TRAINING, DMHANTPlusSettings

SCORER_ALONE = (1.0, 0.0, 0.0)
DRAWS = 255  # Candidates per validation target when the mixture is fitted.
MOST_TARGETS = 20_000
PULL = 5.0  # Towards the scorer alone, in nats, so that a few validation targets cannot mislead.


class DMHANTPlus(Model):
    """score(v) = a·f(evidence(v, prefix)) + b·w_vᵀh + c·b_v, where w_vᵀh + b_v is DMHANT's logit.

    The two parts are trained apart. The network soon knows its training cascades by heart, so (a, b, c) are
    fitted on validation cascades, which neither part has seen.
    """

    has_memory = True
    mixture: Tensor

    def __init__(self, settings: DMHANTPlusSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.evidence, self.network = Evidence(settings, context), DMHANT(settings, context)
        self.live = self.evidence.live
        self.register_buffer("mixture", torch.tensor(SCORER_ALONE))

    def stages(self) -> list[Stage]:
        (alone,) = self.evidence.stages()
        scorer = EVIDENCE_TRAINING | {"epochs": min(alone.train["epochs"], EVIDENCE_TRAINING["epochs"])}
        return [alone._replace(name="evidence", train=scorer), Stage("network", self.network)]

    def remember(self, cascades: Cascades) -> None:
        self.evidence.remember(cascades)

    def calibrate(self, validation: Sequence[Batch]) -> None:
        output, terms, corrections = self.network.output, [], []
        for batch in validation[:: -(-sum(len(batch.rows) for batch in validation) // MOST_TARGETS)]:
            users, logits, correction, _ = self.evidence.sampled(batch, DRAWS)
            affinity = (output.weight[users] @ self.network.encode_rows(batch)[:, :, None])[..., 0]
            real = batch.targets < self.context.n_users
            terms.append(torch.stack([logits, affinity, output.bias[users, 0]], dim=2)[real])
            corrections.append(correction[real])
        x, offsets = torch.cat(terms).cpu().double(), torch.cat(corrections).cpu().double()

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            log_p, away = (x @ torch.from_numpy(weights) + offsets).log_softmax(1), weights - SCORER_ALONE
            slope = torch.einsum("rn,rnk->k", log_p.exp(), x) - x[:, 0].sum(0)
            return float(-log_p[:, 0].sum()) + PULL * away @ away, slope.numpy() + 2 * PULL * away

        self.mixture.copy_(torch.from_numpy(optimize.minimize(objective, SCORER_ALONE, jac=True).x))

    def network_term(self, hidden: Tensor) -> Tensor:
        """(R, d) → (R, N)."""
        output, users = self.network.output, self.context.n_users
        return torch.addmm(
            self.mixture[2] * output.bias[:users, 0], self.mixture[1] * hidden, output.weight[:users].T
        )

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        hidden = self.network.encode_rows(batch)
        for rows, logits, end in self.evidence.parts(batch):
            yield self.evidence.with_end(
                self.mixture[0] * logits + self.network_term(hidden[rows]), end, batch, rows
            )

    def explain(
        self, query: Batch, users: Sequence[Sequence[int]], dataset: Dataset
    ) -> list[list[dict[str, Any]]]:
        found = self.evidence.explain(query, users, dataset)
        for hidden, chosen, reasons in zip(self.network.encode_rows(query), users, found, strict=True):
            term = self.network_term(hidden[None])[0]
            for user, reason in zip(chosen, reasons, strict=True):
                shares = {
                    group: float(self.mixture[0]) * share
                    for group, share in reason["evidence"]["shares"].items()
                }
                reason["evidence"]["shares"] = shares | {"network": float(term[user] - term.mean())}
        return found
