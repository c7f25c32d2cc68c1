"""DMHANT+: the evidence scorer, and the paper's network beside it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from dmhant.data.batches import Batch, network_view
from dmhant.data.context import Context
from dmhant.data.dataset import Dataset
from dmhant.evaluation.evaluator import Evaluator
from dmhant.evidence.sampling import NOT_DRAWN
from dmhant.models.base import Model
from dmhant.models.dmhant import DMHANT
from dmhant.models.evidence import Evidence
from dmhant.models.protocols import Stage
from dmhant.models.settings import DMHANTPlusSettings

SCORER_ALONE = (1.0, 0.0, 0.0)
DRAWS = 255  # Candidates per validation target when the mixture is fitted.
MOST_TARGETS = 20_000
PULL = 5.0  # Towards the scorer alone, in nats, so that a few validation targets cannot mislead.


class DMHANTPlus(Model):
    """score(v) = a·f(features(v, prefix)) + b·w_vᵀh + c·b_v, where w_vᵀh + b_v is DMHANT's logit.

    The two parts are trained apart. The network soon knows its training cascades by heart, so (a, b, c) are
    fitted on validation cascades, which neither part has seen.
    """

    settings: DMHANTPlusSettings
    mixture: Tensor

    def __init__(self, settings: DMHANTPlusSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.evidence, self.network = Evidence(settings.scorer, context), DMHANT(settings.network, context)
        self.live = self.evidence.live
        self.register_buffer("mixture", torch.tensor(SCORER_ALONE))

    def stages(self) -> list[Stage]:
        (scorer,) = self.evidence.stages()
        return [
            scorer._replace(name="evidence", train=self.settings.scorer.training()),
            Stage("network", self.network),
        ]

    def prefix_states(self, batch: Batch) -> Tensor:
        """(R, d) the network's h; zero after a prefix of which it knows nobody."""
        view, source = network_view(batch, self.context)
        none = self.mixture.new_zeros(1, self.settings.network.width)
        return torch.cat([self.network.encode_rows(view), none] if view else [none])[
            self.evidence.on_device(source)
        ]

    def terms(self, states: Tensor, users: Tensor, logits: Tensor) -> Tensor:
        """(R, n, 3) what the mixture weighs. To the network, a new user is as the least likely that it knows."""
        output, known = self.network.output, (users >= 0) & (users < self.context.n_users)
        users = users * known
        affinity = (torch.nn.functional.embedding(users, output.weight) @ states[:, :, None])[..., 0]
        bias = output.bias[:, 0][users].where(known, output.bias.min())
        return torch.stack([logits, affinity * known, bias], dim=2)

    def calibrate(self, validation: Evaluator) -> None:
        self.evidence.calibrate(validation)
        terms, corrections = [], []
        for batch in validation.sample(MOST_TARGETS).batches:
            drawn = self.evidence.extractor.sample(batch, DRAWS)
            users, ranked = (
                self.evidence.on_device(drawn.users),
                torch.from_numpy(drawn.corrections[:, 0] > NOT_DRAWN),
            )
            terms.append(
                self.terms(self.prefix_states(batch), users, self.evidence.logits_of(drawn)[0]).cpu()[ranked]
            )
            corrections.append(torch.from_numpy(drawn.corrections)[ranked])
        if not terms:
            return
        x, offsets = torch.cat(terms).double(), torch.cat(corrections).double()

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            log_p, away = (x @ torch.from_numpy(weights) + offsets).log_softmax(1), weights - SCORER_ALONE
            slope = torch.einsum("rn,rnk->k", log_p.exp(), x) - x[:, 0].sum(0)
            return float(-log_p[:, 0].sum()) + PULL * away @ away, slope.numpy() + 2 * PULL * away

        self.mixture.copy_(torch.from_numpy(optimize.minimize(objective, SCORER_ALONE, jac=True).x))

    def scores(self, batch: Batch) -> Iterator[Tensor]:
        states = self.prefix_states(batch)
        return self.evidence.scores(
            batch, lambda rows, users, logits: self.terms(states[rows], users, logits) @ self.mixture
        )

    def explain(self, query: Batch, users: Sequence[np.ndarray], dataset: Dataset) -> list[dict[str, Any]]:
        reasons, output, shares = self.evidence.explain(query, users, dataset), self.network.output, []
        trained = slice(self.context.n_users)
        for state, chosen in zip(self.prefix_states(query), users, strict=True):
            listed = self.evidence.on_device(chosen)[None]
            mean = (
                self.mixture[1] * output.weight[trained].mean(0) @ state
                + self.mixture[2] * output.bias[trained].mean()
            )
            shares += (
                self.terms(state[None], listed, torch.zeros_like(listed, dtype=state.dtype))[0] @ self.mixture
                - mean
            ).tolist()
        for reason, network in zip(reasons, shares, strict=True):
            scaled = {
                group: float(self.mixture[0]) * share for group, share in reason["evidence"]["shares"].items()
            }
            reason["evidence"]["shares"] = scaled | {"network": network}
        return reasons
