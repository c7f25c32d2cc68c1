"""The growth model and the joiner model together: from moments to forecasts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dmhant.data.memory import Memory
from dmhant.evidence.extractor import Candidates, FeatureExtractor
from dmhant.forecast.growth import GrowthModel, Sizes, sizes_of
from dmhant.forecast.joiners import JoinerModel, by_stretch
from dmhant.forecast.moments import Moments
from dmhant.forecast.signals import signals_of
from dmhant.models.evidence import Evidence

# Evidence is read for the scorer's shortlist, within these bounds, and for so many who stand for the others.
SHORTEST_LIST, LONGEST_LIST, SAMPLED = 768, 4096, 256
SIZE_ROWS = 256


class Joiners(NamedTuple):
    """(R, top) the likeliest users, filled up with −1, and their chances."""

    users: np.ndarray
    chances: np.ndarray


class Outlook(NamedTuple):
    """All that the forecasts at some moments need, for any horizon."""

    moments: Moments
    memory: Memory
    signals: Tensor
    usual: Tensor

    def of(self, rows: np.ndarray | slice) -> "Outlook":
        return Outlook(self.moments[rows], self.memory, self.signals[rows], self.usual[rows])


class Forecaster(nn.Module):
    """It reads the evidence that a trained scorer reads, and starts from that scorer's weights."""

    spans: Tensor  # Over which past growth is measured

    def __init__(self, evidence: Evidence, memory: Memory) -> None:
        super().__init__()
        context, settings = replace(evidence.context, known_only=True), evidence.settings
        self.extractor = FeatureExtractor(
            context, context.clock == "absolute", settings.history, settings.window
        )
        self.shortlist = int(np.clip(evidence.shortlist or LONGEST_LIST, SHORTEST_LIST, LONGEST_LIST))
        self.tilt = float(evidence.tilt)
        self.register_buffer("spans", torch.ones(2, dtype=torch.float64))
        first = memory.cascades.take(np.array([np.nanargmin(memory.cascades.start_times())]))
        example = Moments(first, np.zeros(1, int), first.start_times())
        names = signals_of(example, replace(memory, cascades=first), self.extractor, (1, 1)).names
        self.growth, self.joiners = GrowthModel(len(names)), JoinerModel(names, settings.hidden)

    @property
    def longest(self) -> float:
        """The longest horizon."""
        return float(self.growth.edges[-1])

    def outlook(self, moments: Moments, memory: Memory) -> Outlook:
        signals = signals_of(moments, memory, self.extractor, tuple(self.spans.tolist())).values
        return Outlook(moments, memory, self.on_device(signals), self.growth.usual(moments.ages))

    def on_device(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.spans.device)

    def _covered(self, outlook: Outlook, horizon: float | np.ndarray) -> Tensor:
        ages = outlook.moments.ages
        return self.growth.covered(ages, np.broadcast_to(horizon, ages.shape)[:, None])

    @torch.no_grad()
    def sizes(self, outlook: Outlook, horizon: float | np.ndarray) -> Sizes:
        columns = outlook.signals, outlook.usual, self._covered(outlook, horizon)
        blocks = zip(*(column.split(SIZE_ROWS) for column in columns), strict=True)
        found = [sizes_of(self.growth(signals, usual), covered) for signals, usual, covered in blocks]
        return Sizes(*map(np.concatenate, zip(*found, strict=True)))

    @torch.no_grad()
    def increments(self, outlook: Outlook) -> Tensor:
        """(R, bins) the mean number of joiners in each bin of the horizon."""
        return self.growth(outlook.signals, outlook.usual).mean_increments()

    def expected(self, outlook: Outlook, horizon: float) -> np.ndarray:
        """(R,) the mean number of joiners."""
        return (self.increments(outlook) * self._covered(outlook, horizon)[..., 0]).sum(1).cpu().numpy()

    @torch.no_grad()
    def likeliest(self, outlook: Outlook, horizon: float | np.ndarray, top: int) -> Joiners:
        top, increments = min(top, outlook.memory.n_users), self.increments(outlook)
        expected = by_stretch(increments * self._covered(outlook, horizon)[..., 0])
        facts, shape = cascade_facts(outlook.signals, increments), (len(expected), top)
        found = Joiners(np.full(shape, -1), np.zeros(shape, np.float32))
        for group, batch in outlook.moments.batches(outlook.memory, self.spans.device):
            for listed in self.extractor.shortlists(
                batch, max(self.shortlist, top), SAMPLED, SAMPLED, self.tilt
            ):
                rows, users = group[listed.rows], listed.candidates.users
                chances = self.joiners.chances(
                    *self.joiner_inputs(listed.candidates, facts[rows]), expected[rows]
                )
                best, places = chances.masked_fill(self.on_device(users < 0), -1)[:, : listed.size].topk(top)
                found.users[rows] = np.take_along_axis(users, places.cpu().numpy(), 1)
                found.chances[rows] = best.clamp(min=0).cpu().numpy()
        return found

    def joiner_inputs(self, found: Candidates, facts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        facts = torch.cat([self.on_device(found.facts), facts], 1)
        return self.on_device(found.features), facts, self.on_device(found.corrections)


def cascade_facts(signals: Tensor, increments: Tensor) -> Tensor:
    """What the joiner model reads of a cascade, besides the scorer's facts."""
    return torch.cat([signals, (by_stretch(increments) + 1e-3).log()], 1)
