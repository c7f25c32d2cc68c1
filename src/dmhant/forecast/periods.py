"""The periods in which forecasts are trained and tested. No label reaches past its period."""

from dataclasses import dataclass

import numpy as np

from dmhant.data.cascades import Cascades
from dmhant.data.dataset import UNUSED
from dmhant.data.memory import Memory
from dmhant.data.prepared import Prepared
from dmhant.forecast.moments import Moments

# Of drawn moments: the share at the root, at an event, and near an event. The rest are at any age.
AT_ROOT, AT_EVENT, NEAR_EVENT = 0.08, 0.07, 0.55


@dataclass(frozen=True, eq=False)
class Period:
    """The cascades at `index` in `source`, uncut, and known up to the time `end`."""

    source: Cascades
    index: np.ndarray
    begin: float
    end: float

    def __add__(self, later: "Period") -> "Period":
        return Period(self.source, np.concatenate([self.index, later.index]), self.begin, later.end)

    def at_age(self, age: float, horizon: float) -> Moments:
        """Each cascade so long after its root, if the horizon from there lies within the period."""
        now = self.source.start_times()[self.index] + age
        return Moments(self.source, self.index, now, self.end)[now + horizon <= self.end]

    def joiner_ages(self) -> np.ndarray:
        """The positive ages of the cascades at which users joined them."""
        own = self.source.take(self.index)
        ages = (own.times - own.start_times()[own.owner])[own.times <= self.end]
        return ages[ages > 0]

    def drawn(self, count: int, shortest: float, longest: float, rng: np.random.Generator) -> Moments:
        """Up to `count` moments, whose ages say nothing of a cascade's future."""
        index, way = rng.choice(self.index, count), rng.random(count)
        starts, usual = self.source.known_times[self.source.offsets[index]], self.joiner_ages()
        near = rng.choice(np.append(usual, shortest), count) * rng.lognormal(-0.7, 1.5, count)
        now = starts + np.where(way < NEAR_EVENT, near, shortest * (longest / shortest) ** rng.random(count))
        # Every event is as likely as any other, so being drawn says nothing of what follows it.
        own = self.source.take(self.index)
        events, at_event = rng.integers(len(own.users), size=count), way > 1 - AT_EVENT
        index = np.where(at_event, self.index[own.owner[events]], index)
        now = np.select([at_event, way > 1 - AT_EVENT - AT_ROOT], [own.known_times[events], starts], now)
        return Moments(self.source, index, now, self.end)[now <= self.end]


@dataclass(frozen=True, eq=False)
class Periods:
    """On an absolute clock, a cascade belongs to the period in which it starts, and the memory is live.

    On a relative one, the cascades are those of the run's split, and the memory has the training ones.
    Cascades that nobody joined are among them on both.
    """

    train: Period
    valid: Period
    test: Period
    memory: Memory

    @classmethod
    def of(cls, data: Prepared) -> "Periods":
        cascades, splits = data.dataset.cascades, data.splits
        starts = cascades.start_times()
        if data.context.clock == "absolute":
            ends = _ends(data)
            parts = np.where(np.isnan(starts), -1, np.searchsorted(ends, starts))
            bounds, memory = [np.nanmin(starts), *ends], data.memory("all", live=True)
        else:
            parts = np.searchsorted([0.8, 0.9], np.random.default_rng(0).random(len(cascades)))
            if splits.test.n_targets:
                parts[(data.dataset.parts != UNUSED) | (cascades.lengths > 1)] = -1
                for part, own in enumerate(splits.parts()):
                    parts[own.keys] = part
            bounds, memory = [-np.inf, np.inf, np.inf, np.inf], data.memory("train", live=False)
        train, valid, test = (
            Period(cascades, np.flatnonzero(parts == part), *bounds[part : part + 2]) for part in range(3)
        )
        return cls(train, valid, test, memory)


def _ends(data: Prepared) -> list[float]:
    """Of the `time` split's periods; or else where 80% and 90% of the cascades have started."""
    splits, cascades = data.splits, data.dataset.cascades
    if data.context.split == "time" and splits.test.n_targets:
        return [float(np.nanmax(part.times)) for part in splits.parts()]
    ends = np.nanquantile(cascades.start_times(), [0.8, 0.9])
    if ends[-1] <= np.nanquantile(cascades.times, 0.25):  # They all start early, before much has happened.
        ends = np.nanquantile(cascades.times, [0.8, 0.9])
    return [*ends.tolist(), float(np.nanmax(cascades.times))]
