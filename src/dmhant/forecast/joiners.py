"""Who will join: each known user's share of the joiners within each stretch of the horizon.

A user's hazard is the sum, over the stretches, of their share times the joiners expected there.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from dmhant.evidence.features import FEATURES
from dmhant.evidence.queries import PREFIX_FACTS
from dmhant.evidence.sampling import NOT_DRAWN
from dmhant.nn.scorer import CandidateScorer

STRETCHES = 6  # Each is so many of the growth model's bins together.
TARGETS = 4  # The most later joiners that a training moment learns from


class JoinerModel(CandidateScorer):
    """The scorer, with a logit for each stretch, that also reads the cascade's signals.

    Attributes:
        known: (STRETCHES,) the share of joiners who were known beforehand.
        link: (a, b): a user's chance is 1 − exp(−e^b · hazard^a).
    """

    known: Tensor
    link: Tensor

    def __init__(self, signals: Sequence[str], hidden: tuple[int, int]) -> None:
        super().__init__([feature.name for feature in FEATURES], [*PREFIX_FACTS, *signals], hidden, STRETCHES)
        self.register_buffer("known", torch.ones(STRETCHES))
        self.register_buffer("link", torch.tensor([1.0, 0.0]))

    def start_from(self, scorer: CandidateScorer) -> None:
        weights = scorer.state_dict()
        self.load_state_dict(
            self.state_dict() | weights | {"last.weight": weights["last.weight"].expand(STRETCHES, -1)}
        )

    def loss(self, features: Tensor, facts: Tensor, corrections: Tensor, stretches: Tensor) -> Tensor:
        """A sampled softmax for each of the first TARGETS candidates, in its (R, TARGETS) stretch."""
        logits = self.all_logits(features, self.condition(facts)) + corrections[..., None]
        own = logits[:, :TARGETS].gather(2, stretches[..., None])[..., 0]
        others = logits[:, TARGETS:].logsumexp(1).gather(1, stretches)
        counted = corrections[:, :TARGETS] > NOT_DRAWN
        return (torch.nn.functional.softplus(others - own) * counted).sum() / counted.sum().clamp(min=1)

    def hazards(self, features: Tensor, facts: Tensor, corrections: Tensor, increments: Tensor) -> Tensor:
        """(R, n), given the (R, bins) joiners who are expected within the horizon."""
        logits = self.all_logits(features, self.condition(facts))
        shares = (logits - (logits + corrections[..., None]).logsumexp(1, keepdim=True)).clamp(max=0).exp()
        expected = increments.unflatten(1, (STRETCHES, -1)).sum(2) * self.known
        return (shares @ expected[..., None])[..., 0]

    def chances(self, hazards: Tensor) -> Tensor:
        return -torch.expm1(-(hazards ** self.link[0]) * self.link[1].exp())

    def calibrate(self, hazards: np.ndarray, joined: np.ndarray) -> None:
        """Fit the link by likelihood, with a pull towards none."""
        logs = np.log(np.maximum(hazards, 1e-12), dtype=np.float64)

        def surprise(link: np.ndarray) -> float:
            rate = np.exp(link[0] * logs + link[1])
            pull = 20 * (link[0] - 1) ** 2 + 2 * link[1] ** 2
            return (rate[~joined].sum() - np.log(-np.expm1(-rate[joined])).sum() + pull) / (joined.sum() + 1)

        self.link.copy_(torch.from_numpy(optimize.minimize(surprise, [1, 0], bounds=[(0.5, 1.5), (-4, 2)]).x))
