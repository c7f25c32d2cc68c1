"""How many will join: a mixture of negative binomials whose means add up over the horizon.

Only the means depend on the horizon, and they never fall. So neither does any quantile.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import NegativeBinomial

from dmhant.forecast.periods import Period
from dmhant.ops.graph import constants

BINS, KNOTS = 18, 7  # Of the horizon. A network corrects the usual growth at the knots.
NETWORKS, COMPONENTS, HIDDEN, DROPOUT = 4, 2, 48, 0.1
CURVE_POINTS = 120
QUANTILES = 0.1, 0.9
# The counts on which a distribution is summed: each small one, and then steps of 6%
COUNTS = np.unique(np.append(np.arange(40), np.round(1.06 ** np.arange(63, 280))))


class Sizes(NamedTuple):
    """(R,) each, of the further joiners."""

    size: np.ndarray  # With the least expected squared error of log(1 + count)
    low: np.ndarray
    high: np.ndarray
    anyone: np.ndarray


class Mixture(NamedTuple):
    """For each of NETWORKS and R rows."""

    log_weights: Tensor  # (…, COMPONENTS)
    shapes: Tensor  # (…, COMPONENTS) the smaller, the wider
    increments: Tensor  # (…, COMPONENTS, BINS) mean joiners within each bin of the horizon

    def counts(self, covered: Tensor) -> NegativeBinomial:
        """(…, COMPONENTS, n) for n horizons, of which `covered` (…, BINS, n) has the share of each bin."""
        log_means, shapes = (self.increments @ covered + 1e-9).log(), self.shapes[..., None]
        return NegativeBinomial(shapes, logits=log_means - shapes.log(), validate_args=False)

    def mean_increments(self) -> Tensor:
        """(R, BINS)."""
        return (self.log_weights.exp()[..., None] * self.increments).sum(2).mean(0)


class _Linears(nn.Module):
    """A linear layer for each of the networks."""

    def __init__(self, inputs: int, outputs: int, gain: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(NETWORKS, inputs, outputs) * gain / inputs**0.5)
        self.bias = nn.Parameter(torch.randn(NETWORKS, 1, outputs) * 0.3)

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class GrowthModel(nn.Module):
    """A few small networks, trained apart and averaged, that read a cascade's signals.

    Attributes:
        edges: (BINS,) where each bin of the horizon ends. The last is the longest horizon.
        curve: (2, points) ages, and how many joiners a cascade usually has by then.
    """

    edges: Tensor
    curve: Tensor
    standard: Tensor
    between_knots: Tensor

    def __init__(self, n_signals: int) -> None:
        super().__init__()
        self.first, self.second = _Linears(n_signals, HIDDEN, 1), _Linears(HIDDEN, HIDDEN, 1)
        self.last = _Linears(HIDDEN + n_signals, COMPONENTS * (KNOTS + 2), 0.05)
        self.register_buffer("edges", torch.zeros(BINS, dtype=torch.float64))
        self.register_buffer("curve", torch.zeros(2, CURVE_POINTS, dtype=torch.float64))
        self.register_buffer("standard", torch.zeros(4, n_signals))  # Mean, deviation, least and most
        apart = np.arange(KNOTS)[:, None] - np.linspace(0, KNOTS - 1, BINS)
        constants(self, between_knots=np.maximum(1 - np.abs(apart), 0).astype(np.float32))

    def measure(self, period: Period, longest: float) -> None:
        """Set the bins, and the usual growth among the cascades that were observed at each age."""
        joined = np.sort(period.joiner_ages())
        shortest = min(float(np.quantile(joined, 0.005)) if len(joined) else longest, longest / 100)
        ages = np.append(0, np.geomspace(shortest / 4, 2 * longest, CURVE_POINTS - 1))
        observed = np.sort(period.end - period.source.start_times()[period.index])
        at_risk = len(observed) - np.searchsorted(observed, ages[:-1])
        growth = (np.diff(np.searchsorted(joined, ages)) + 0.1) / np.maximum(at_risk, len(observed) / 10)
        self.edges.copy_(torch.from_numpy(np.geomspace(shortest, longest, BINS)))
        self.curve.copy_(torch.from_numpy(np.stack([ages, np.append(0, growth.cumsum())])))

    def standardise(self, signals: Tensor) -> None:
        deviation = signals.std(0, correction=0).clamp(min=0.05)
        self.standard.copy_(torch.stack([signals.mean(0), deviation, *signals.aminmax(dim=0)]))

    def usual(self, ages: np.ndarray) -> Tensor:
        """(R, BINS): log of the joiners that a cascade of each age usually gains within each bin."""
        reached = np.interp(ages[:, None] + np.append(0, self.edges.cpu().numpy()), *self.curve.cpu().numpy())
        return self.standard.new_tensor(np.log(np.maximum(np.diff(reached), 1e-9)))

    def covered(self, ages: np.ndarray, horizons: np.ndarray) -> Tensor:
        """(R, BINS, n): the share of each bin's usual growth that lies within each of (R, n) horizons."""
        curve, edges = self.curve.cpu().numpy(), np.append(0, self.edges.cpu().numpy())
        reached, by = (np.interp(ages[:, None] + spans, *curve) for spans in (edges, horizons))
        shares = (by[:, None] - reached[:, :-1, None]) / np.maximum(np.diff(reached), 1e-300)[..., None]
        return self.standard.new_tensor(shares.clip(0, 1))

    def forward(self, signals: Tensor, usual: Tensor) -> Mixture:
        """(R, signals) and (R, BINS); or each with a first axis for the networks."""
        mean, deviation, least, most = self.standard
        x = ((signals.clamp(least, most) - mean) / deviation).expand(NETWORKS, -1, -1)
        hidden = nn.functional.dropout(nn.functional.silu(self.first(x)), DROPOUT, self.training)
        hidden = nn.functional.silu(self.second(hidden))
        outputs = self.last(torch.cat([hidden, x], 2)).unflatten(2, (COMPONENTS, -1))
        correction = outputs[..., 2:] @ self.between_knots
        increments = (correction + usual.unsqueeze(-2)).clamp(max=14).exp()
        return Mixture(
            outputs[..., 0].log_softmax(2), (1 + 3.5 * (outputs[..., 1] / 3).tanh()).exp(), increments
        )

    def loss(self, signals: Tensor, usual: Tensor, covered: Tensor, counts: Tensor) -> Tensor:
        """The mean surprise of those `counts` (NETWORKS, R, n) that are not NaN."""
        mixture = self(signals, usual)
        log_p = mixture.counts(covered).log_prob(counts.nan_to_num()[:, :, None])
        log_p = (log_p + mixture.log_weights[..., None]).logsumexp(2)
        return -(log_p * counts.isfinite()).mean()


def sizes_of(mixture: Mixture, covered: Tensor) -> Sizes:
    """For one horizon in each row: `covered` is (R, BINS, 1)."""
    counts = Mixture(*(part.double() for part in mixture)).counts(covered.double())
    reach = float((counts.mean + 12 * counts.stddev).max()) + 12
    grid = counts.logits.new_tensor(COUNTS[: np.searchsorted(COUNTS, reach) + 2])
    widths = counts.logits.new_tensor(np.gradient(COUNTS)[: len(grid)])
    each = (counts.log_prob(grid) + widths.log()).softmax(-1)
    chances = (mixture.log_weights.exp()[..., None] * each).sum(2).mean(0)
    low, high = (grid[(chances.cumsum(1) < quantile).sum(1)].long() for quantile in QUANTILES)
    size, anyone = (chances @ grid.log1p()).expm1(), chances[:, 1:].sum(1).clamp(max=1)
    return Sizes(*(column.cpu().numpy() for column in (size, low, high, anyone)))
