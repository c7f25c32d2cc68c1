"""Whom to start with: users whose cascades will together reach the most distinct others.

This is observed reach. It does not say what would happen if someone were asked to post.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dmhant.data.cascades import Cascades
from dmhant.data.features import Features, rows_of
from dmhant.data.memory import Memory
from dmhant.forecast.forecaster import Forecaster
from dmhant.forecast.moments import Moments
from dmhant.forecast.periods import Period, Periods

ROOTS, AUDIENCE = 200, 300  # So many of the busiest roots are forecast for, each with so many users.
AHEAD = 0.1  # Seeds are chosen for the time that this share of the cascades so far took to start.
BY_FORECAST = "forecast"


class Seeds(NamedTuple):
    """In the order chosen. `scores` are followers, cascades, or the users that each adds to the reach."""

    users: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class Past:
    """What is known when the seeds are chosen: the `cascades`, up to `now`."""

    cascades: Cascades
    now: float
    memory: Memory
    forecaster: Forecaster | None

    @classmethod
    def before(cls, period: Period, memory: Memory, forecaster: Forecaster | None) -> "Past":
        own = period.source.take(period.index)
        return cls(own.where(~(own.known_times > period.end)), period.end, memory, forecaster)

    @property
    def roots(self) -> np.ndarray:
        return self.cascades.users[self.cascades.offsets[:-1]]

    def expected_starts(self) -> tuple[np.ndarray, float]:
        """(N,) how many cascades each user may start in the time ahead; and that time."""
        starts, n_users = self.cascades.start_times(), self.memory.n_users
        if self.memory.clock != "absolute":
            return AHEAD * np.bincount(self.roots, minlength=n_users), np.inf
        span = self.now - np.nanquantile(starts, 1 - AHEAD) or 1.0
        ago = np.nan_to_num((self.now - starts) / span, nan=np.inf)
        return np.bincount(self.roots, 0.7 * np.exp(-ago) + 0.06 * np.exp(-ago / 5) + 1e-9, n_users), span


def _largest(scores: np.ndarray, count: int) -> Seeds:
    users = np.argsort(-scores, kind="stable")[:count]
    return Seeds(users[scores[users] > 0], scores[users][scores[users] > 0])


def _greedy(roots: np.ndarray, chances: Any, others: np.ndarray, count: int) -> Seeds:
    """Given each root's chance of reaching each user, and how many `others` it reaches besides."""
    unreached, chosen, gains = np.ones(chances.shape[1]), list[int](), []
    for _ in range(min(count, len(roots))):
        gain = chances @ unreached + others
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        gains.append(gain.max())
        unreached *= 1 - chances[[chosen[-1]]].toarray()[0]
    return Seeds(roots[chosen], np.array(gains))


def most_followers(past: Past, count: int) -> Seeds:
    return _largest(np.bincount(past.memory.edges[1], minlength=1), count)


def most_started(past: Past, count: int) -> Seeds:
    return _largest(np.bincount(past.roots), count)


def past_audiences(past: Past, count: int) -> Seeds:
    """Greedy coverage of everyone who has ever joined a root's cascades."""
    cascades, (roots, row) = past.cascades, np.unique(past.roots, return_inverse=True)
    joined = cascades.position > 0
    pairs, shape = (row[cascades.owner[joined]], cascades.users[joined]), (len(roots), past.memory.n_users)
    return _greedy(
        roots, sparse.csr_array((np.ones(joined.sum()), pairs), shape).sign(), np.zeros(len(roots)), count
    )


def forecast_audiences(past: Past, count: int, content: Features | None = None) -> Seeds:
    """Greedy coverage of the audiences that are forecast for a new cascade of each root.

    A root counts as often as they are expected to start one; or, given one item's `content`, once.
    """
    assert past.forecaster
    starts, span = past.expected_starts()
    roots, starts = _largest(starts, max(ROOTS, count))
    now, index = np.full(len(roots), past.now if past.now < np.inf else 0.0), np.arange(len(roots))
    new = replace(
        Cascades.packed(np.ones(len(roots), int), roots, now),
        keys=np.full(len(roots), -1),
        item_features=rows_of(content or {}, np.zeros(len(roots), int)),
    )
    starts = starts if content is None else np.ones(len(roots))
    outlook, horizon = (
        past.forecaster.outlook(Moments(new, index, now), past.memory),
        min(span / 2, past.forecaster.longest),
    )
    users, chances = past.forecaster.likeliest(outlook, horizon, AUDIENCE)
    unlisted = (past.forecaster.expected(outlook, horizon) - chances.sum(1)).clip(min=0)
    reached = 1 - (1 - chances) ** starts[:, None] if content is None else chances
    pairs, shape = (np.nonzero(users >= 0)[0], users[users >= 0]), (len(roots), past.memory.n_users)
    return _greedy(roots, sparse.csr_array((reached[users >= 0], pairs), shape), starts * unlisted, count)


# Of equals on validation data, the first is used.
METHODS: dict[str, Callable[[Past, int], Seeds]] = {
    BY_FORECAST: forecast_audiences,
    "past audiences": past_audiences,
    "most started": most_started,
    "most followers": most_followers,
}


def reaches(
    earlier: Period, later: Period, memory: Memory, forecaster: Forecaster | None, count: int
) -> dict[str, int]:
    """For each method that the data allows, the distinct users who joined its seeds' later cascades."""
    past, after = Past.before(earlier, memory, forecaster), Past.before(later, memory, None)
    lacking = {BY_FORECAST: not forecaster, "most followers": not memory.edges.size}

    def reach(seeds: Seeds) -> int:
        started = np.isin(after.roots, seeds.users)[after.cascades.owner]
        return len(np.unique(after.cascades.users[started & (after.cascades.position > 0)]))

    return {name: reach(method(past, count)) for name, method in METHODS.items() if not lacking.get(name)}


def backtest_seeds(periods: Periods, forecaster: Forecaster | None, count: int) -> dict[str, Any]:
    valid = reaches(periods.train, periods.valid, periods.memory, forecaster, count)
    test = reaches(periods.train + periods.valid, periods.test, periods.memory, forecaster, count)
    return {"count": count, "chosen": max(valid, key=valid.__getitem__), "valid": valid, "test": test}
