"""Finding the events that stand in several cascades, as one post with three tags does."""

import numpy as np

from dmhant.data.cascades import Cascades, spans
from dmhant.data.settings import Clock

# On a clock with fewer ticks than this from end to end, equal times say nothing.
FEWEST_TICKS = {"absolute": 20_000, "relative": 1_000}
TIMES_CHANCE = 4  # Exact matches must be this many times as common as those that miss by one tick,
SMALLEST_SHARE = 0.001  # and concern at least this share of the events.
MOST_PAIRS = 20_000_000  # On a relative clock, events are paired with as many earlier ones as this allows.


def copies_in(cascades: Cascades, clock: Clock) -> np.ndarray:
    """(E,) bool: the targets that repeat an event of an earlier one of these cascades.

    On an absolute clock a copy has the same user at the same instant. On a relative one, two events are
    copies if another cascade has their users with the same gap. None is, where that could be chance.
    """
    copies = np.zeros(len(cascades.users), bool)
    tick = _tick(cascades.times, FEWEST_TICKS[clock]) if clock != "none" else None
    if tick is None:
        return copies
    if clock == "absolute":
        earlier = later = np.flatnonzero(~np.isnan(cascades.times))
        durations = cascades.times[later] - np.nanmin(cascades.times)
    else:
        earlier, later = _pairs(cascades)
        durations = cascades.times[later] - cascades.times[earlier]
    # Neighbouring keys are the same users one tick apart.
    users = (cascades.users[earlier] << 32 | cascades.users[later]).astype(np.uint64)
    users = (users ^ users >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    keys = (users ^ users >> np.uint64(29)) + np.rint(durations / tick).astype(np.uint64)
    order = np.argsort(keys, kind="stable")
    steps = np.diff(keys[order])
    repeated = order[1:][steps == 0]
    copies[earlier[repeated]] = copies[later[repeated]] = True
    copies &= cascades.position > 0
    beyond_chance = len(repeated) > TIMES_CHANCE * np.count_nonzero(steps == 1)
    return copies & (beyond_chance and copies.mean() >= SMALLEST_SHARE)


def _tick(times: np.ndarray, fewest: int) -> float | None:
    """The clock's resolution, if it has at least `fewest` ticks."""
    steps = np.diff(np.unique(times[~np.isnan(times)]))
    if not len(steps):
        return None
    whole = (steps == np.rint(steps)).all() and steps.max() < 2**62
    tick = max(np.gcd.reduce(steps.astype(np.int64)) if whole else steps.min(), steps.sum() * 1e-12)
    return float(tick) if steps.sum() >= fewest * tick else None


def _pairs(cascades: Cascades) -> tuple[np.ndarray, np.ndarray]:
    """(earlier, later) events of one cascade at different times, whose users are in other cascades too."""
    events = np.flatnonzero(np.bincount(cascades.users)[cascades.users] > 1)
    owner = cascades.owner[events]
    before = np.arange(len(events)) - np.searchsorted(owner, owner)
    reach = 512
    while reach > 4 and np.minimum(before, reach).sum() > MOST_PAIRS:
        reach //= 2
    before = np.minimum(before, reach)
    earlier, later = events[spans(np.arange(len(events)) - before, before)], np.repeat(events, before)
    apart = cascades.times[later] > cascades.times[earlier]
    return earlier[apart], later[apart]
