"""Who will join: a hazard for each known user, within each stretch of the horizon.

hazard(v) = Σ over stretches of v's share of the joiners there × the joiners expected there × a level,
and v's chance is 1 − exp(−hazard). The level makes up for newcomers, and for those who have joined.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dmhant.evidence.features import FEATURES
from dmhant.evidence.queries import PREFIX_FACTS
from dmhant.evidence.sampling import NOT_DRAWN
from dmhant.nn.scorer import PREFIX_WIDTH, CandidateScorer

STRETCHES = 6  # Each is so many of the growth model's bins together.
TARGETS = 4  # The most later joiners that a training moment shows


class Examples(NamedTuple):
    """R moments. The first TARGETS candidates of each joined later; the n others were drawn."""

    features: Tensor
    facts: Tensor
    corrections: Tensor
    stretches: Tensor  # (R, TARGETS) in which each target joined
    joiners: Tensor  # (R, 1) how many joiners each target stands for
    exposures: Tensor  # (R, n, STRETCHES) the joiners expected until a drawn user joined or the record ended
    weights: Tensor  # (R,)

    def of(self, rows: Tensor) -> "Examples":
        return Examples(*(column[rows] for column in self))


def by_stretch(increments: Tensor) -> Tensor:
    """(…, bins) → (…, STRETCHES)."""
    return increments.unflatten(-1, (STRETCHES, -1)).sum(-1)


class JoinerModel(CandidateScorer):
    """The scorer, with a logit for each stretch, that also reads the signals and the expected growth."""

    def __init__(self, signals: Sequence[str], hidden: tuple[int, int]) -> None:
        facts = [*PREFIX_FACTS, *signals, *(f"expected {stretch}" for stretch in range(STRETCHES))]
        super().__init__([feature.name for feature in FEATURES], facts, hidden, STRETCHES)
        self.level = nn.Sequential(
            nn.Linear(len(facts), PREFIX_WIDTH // 4),
            nn.Tanh(),
            nn.Linear(PREFIX_WIDTH // 4, STRETCHES, bias=False),
        )
        self.usual_level = nn.Parameter(torch.zeros(STRETCHES))
        nn.init.zeros_(list(self.level.parameters())[-1])

    def start_from(self, scorer: CandidateScorer) -> None:
        weights = scorer.state_dict()
        self.load_state_dict(
            self.state_dict() | weights | {"last.weight": weights["last.weight"].expand(STRETCHES, -1)}
        )

    def log_level(self, facts: Tensor) -> Tensor:
        """(R, STRETCHES)."""
        return self.level(self.standard_facts(facts)) + self.usual_level

    def loss(self, given: Examples) -> Tensor:
        """A sampled softmax for the shares; and the likelihood of the joining times for the level."""
        logits = self.all_logits(given.features, self.condition(given.facts)) + given.corrections[..., None]
        own, drawn = logits[:, :TARGETS].gather(2, given.stretches[..., None])[..., 0], logits[:, TARGETS:]
        surprise = nn.functional.softplus(drawn.logsumexp(1).gather(1, given.stretches) - own)
        level, joiners = (
            self.log_level(given.facts),
            given.joiners * (given.corrections[:, :TARGETS] > NOT_DRAWN),
        )
        expected = (level.exp() * (drawn.detach().softmax(1) * given.exposures).sum(1)).sum(1)
        return (
            (expected + (joiners * (surprise - level.gather(1, given.stretches))).sum(1)) * given.weights
        ).mean()

    def chances(self, features: Tensor, facts: Tensor, corrections: Tensor, expected: Tensor) -> Tensor:
        """(R, n), given the (R, STRETCHES) joiners who are expected within the horizon."""
        logits = self.all_logits(features, self.condition(facts))
        shares = (logits - (logits + corrections[..., None]).logsumexp(1, keepdim=True)).clamp(max=0).exp()
        return -torch.expm1(-(shares @ (expected * self.log_level(facts).exp())[..., None])[..., 0])
