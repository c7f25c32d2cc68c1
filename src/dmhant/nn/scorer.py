"""The small network that turns a candidate's features into a logit. One serves all users."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

PREFIX_WIDTH, SKIP_GAIN = 32, 0.3


def input_ids(names: Sequence[str]) -> Tensor:
    """Stored weights know their inputs by these numbers."""
    return torch.tensor([zlib.crc32(name.encode()) for name in names])


class Conditioning(NamedTuple):
    """What the prefix sets, for each of R rows."""

    bias: Tensor  # (R, hidden) of the first layer
    skip: Tensor  # (R, features) the weights of a linear path
    end: Tensor  # (R,) the log odds that the cascade ends


class CandidateScorer(nn.Module):
    """logit = wᵀ ReLU(W₂ ReLU(W₁x + bias) + b₂) + skipᵀx, with bias and skip read off the prefix.

    Stored weights are matched to inputs by name. An input that they lack gets zero weight.

    Shapes: (R, n, features) and the `Conditioning` of (R, facts) → (R, n).
    """

    ids: Tensor
    shift: Tensor
    scale: Tensor
    limits: Tensor

    def __init__(
        self, features: Sequence[str], facts: Sequence[str], hidden: tuple[int, int], outputs: int = 1
    ) -> None:
        super().__init__()
        self.n_features, (first, second) = len(features), hidden
        self.prefix = nn.Sequential(
            nn.Linear(len(facts), PREFIX_WIDTH), nn.SiLU(), nn.Linear(PREFIX_WIDTH, first + len(features) + 1)
        )
        self.first = nn.Linear(len(features), first, bias=False)
        self.second = nn.Linear(first, second)
        self.last = nn.Linear(second, outputs, bias=False)
        for weight in self.prefix[2].parameters():
            weight.data[first:] = 0
        # The names and scales of the features and then the facts. Facts stay within what training saw.
        self.register_buffer("ids", input_ids([*features, *facts]))
        self.register_buffer("shift", torch.zeros(len(self.ids)))
        self.register_buffer("scale", torch.zeros(len(self.ids)))
        self.register_buffer("limits", torch.zeros(2, len(facts)))

    @torch.no_grad()
    def standardise(self, features: Tensor, facts: Tensor, used: Tensor) -> None:
        """Set each input's mean and spread from (n, features) and (m, facts). Those not `used` are shut.

        A scorer that has scales already keeps its function, with each input that is now shut at its mean.
        """
        deviation = torch.cat([features.std(0, correction=0), facts.std(0, correction=0)])
        shift = torch.cat([features.mean(0), facts.mean(0)]).to(self.shift)
        scale = ((used & (deviation > 1e-4)) / deviation.clamp(min=0.3)).to(self.shift)
        if self.scale.any():
            k, hidden = self.n_features, self.first.out_features
            seen = torch.cat([shift[:k], shift[k:].clamp(*self.limits)])
            moved, ratio = (seen - self.shift) * self.scale, (self.scale / scale).nan_to_num(0, 0)
            inner, outer = self._prefix_layers
            inner.bias.add_(inner.weight @ moved[k:])
            outer.bias[:hidden] += self.first.weight @ moved[:k]
            inner.weight.mul_(ratio[k:])
            self.first.weight.mul_(ratio[:k])
            outer.weight[hidden:-1] *= ratio[:k, None]
            outer.bias[hidden:-1] *= ratio[:k]
        self.shift.copy_(shift)
        self.scale.copy_(scale)
        self.limits.copy_(torch.stack(facts.aminmax(dim=0)))

    @torch.no_grad()
    def amend(self, factor: float, weights: Tensor) -> None:
        """Become factor · logit + weightsᵀx. Features that are shut stay so."""
        _, outer = self._prefix_layers
        skip, scale = slice(self.first.out_features, -1), self.scale[: self.n_features]
        for weight in (self.last.weight, outer.weight[skip], outer.bias[skip]):
            weight *= factor
        outer.bias[skip] += (weights / (scale * SKIP_GAIN)).where(scale > 0, 0)

    @property
    def _prefix_layers(self) -> list[nn.Linear]:
        return [layer for layer in self.prefix if isinstance(layer, nn.Linear)]

    def standard_facts(self, facts: Tensor) -> Tensor:
        return (facts.clamp(*self.limits) - self.shift[self.n_features :]) * self.scale[self.n_features :]

    def condition(self, facts: Tensor) -> Conditioning:
        k = self.n_features
        bias, skip, end = self.prefix(self.standard_facts(facts)).split(
            [self.first.out_features, k, 1], dim=1
        )
        centre = self.first.weight @ (self.shift[:k] * self.scale[:k])
        return Conditioning(bias - centre, skip * self.scale[:k] * SKIP_GAIN, end[:, 0])

    def forward(self, features: Tensor, given: Conditioning) -> Tensor:
        return self.all_logits(features, given)[..., 0]

    def all_logits(self, features: Tensor, given: Conditioning) -> Tensor:
        """(R, n, outputs), which differ only in w."""
        first = self.first.weight * self.scale[: self.n_features]
        hidden = (features @ first.T).add_(given.bias[:, None]).relu_()
        hidden = (hidden @ self.second.weight.T).add_(self.second.bias).relu_()
        return hidden @ self.last.weight.T + (given.skip[:, None] @ features.mT).mT

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        stored = state.get(f"{prefix}ids", self.ids).tolist()
        if stored != self.ids.tolist() and set(stored) <= set(self.ids.tolist()):
            self._widen(state, prefix, torch.tensor([self.ids.tolist().index(name) for name in stored]))
        super()._load_from_state_dict(state, prefix, *arguments)

    def _widen(self, state: dict[str, Any], prefix: str, places: Tensor) -> None:
        """Move the stored weights of each input to its `places` among today's inputs."""
        k, hidden = self.n_features, self.first.out_features
        features, facts = places[places < k], places[places >= k] - k
        outputs = torch.cat([torch.arange(hidden), hidden + features, torch.tensor([hidden + k])])
        moves = {
            "shift": (0, places),
            "scale": (0, places),
            "limits": (1, facts),
            "first.weight": (1, features),
            "prefix.0.weight": (1, facts),
            "prefix.2.weight": (0, outputs),
            "prefix.2.bias": (0, outputs),
        }
        own = self.state_dict()
        for name, (axis, index) in moves.items():
            state[prefix + name] = torch.zeros_like(own[name], device="cpu").index_copy(
                axis, index, state[prefix + name].cpu()
            )
        state[f"{prefix}ids"] = self.ids
