"""How cascades have grown before: after each user joined, after each started one, and with each term.

An outcome is log(1 + joiners) within a span. It counts only once that span has passed.
"""

from typing import NamedTuple

import numpy as np

from dmhant.data.cascades import Cascades
from dmhant.data.content import TERMS
from dmhant.data.memory import Memory
from dmhant.evidence.features import LEADING_TERMS
from dmhant.forecast.moments import Moments, sort_keys

PRIOR = 3  # So many usual outcomes are added to a record.


class TrackRecord:
    """For each group, the mean of its `latest` outcomes as of any time."""

    def __init__(self, groups: np.ndarray, times: np.ndarray, outcomes: np.ndarray, latest: int) -> None:
        order = np.lexsort((times, groups))
        self.keys, self.latest = sort_keys(groups[order], times[order]), latest
        self.sums = np.pad(outcomes[order].cumsum(axis=0, dtype=np.float64), ((1, 0), (0, 0)))

    def before(self, groups: np.ndarray, times: np.ndarray, usual: np.ndarray | float = 0.0) -> np.ndarray:
        """(…, k + 1): for (…, k) times, how far each column's mean is above `usual`; and log(1 + count)."""
        first = np.searchsorted(self.keys, sort_keys(groups, np.array(-np.inf)))[..., None]
        stop = np.searchsorted(self.keys, sort_keys(groups[..., None], times))
        start, column = np.maximum(stop - self.latest, first), np.arange(times.shape[-1])
        excess = self.sums[stop, column] - self.sums[start, column] - (stop - start) * usual
        return np.concatenate([excess / (stop - start + PRIOR), np.log1p(stop - first)[..., :1]], axis=-1)


class TrackRecords(NamedTuple):
    spans: np.ndarray
    everyone: TrackRecord  # One group: all cascades
    roots: TrackRecord
    terms: TrackRecord
    members: TrackRecord  # Its outcomes are the growth after a user joined, less that before.


def turns(cascades: Cascades, memory: Memory, times: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """The times of these `owner` cascades. On a relative clock, cascades take random turns instead."""
    if memory.clock == "absolute":
        return times
    keys = cascades.keys[owner]
    return np.where(memory.places_of(keys) >= 0, keys * 2_654_435_761 % 2**32, 2.0**33)


def track_records(memory: Memory, spans: tuple[float, ...]) -> TrackRecords:
    cascades = memory.cascades.take(np.flatnonzero(~np.isnan(memory.cascades.start_times())))
    events = Moments(cascades, cascades.owner, cascades.known_times)
    after = np.log1p(events.further(np.array([spans])))
    before = np.log1p(events.seen[:, None] - events.count_until(events.now[:, None] - spans))
    times, roots = turns(cascades, memory, events.now, cascades.owner), cascades.offsets[:-1]
    terms = cascades.item_features.get(TERMS, np.zeros((len(cascades), 0), int))[:, :LEADING_TERMS]
    item, place = np.nonzero(terms >= 0)
    joined = cascades.position > 0
    return TrackRecords(
        np.array(spans) * (memory.clock == "absolute"),
        TrackRecord(np.zeros(len(roots)), times[roots], after[roots], 300),
        TrackRecord(cascades.users[roots], times[roots], after[roots], 20),
        TrackRecord(terms[item, place], times[roots[item]], after[roots[item]], 100),
        TrackRecord(cascades.users[joined], times[joined], (after - before)[joined], 50),
    )
