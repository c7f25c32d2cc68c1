"""Which stored cascade a prefix is about, and which of its stored events belong to the prefix."""

from dataclasses import replace

import numpy as np

from dmhant.data.cascades import Cascades, spans
from dmhant.data.content import has_content
from dmhant.data.memory import Memory
from dmhant.runs.further import merged


def with_stored_events(prefixes: Cascades, stored: Cascades, prefer_given: bool, later_too: bool) -> Cascades:
    """Each prefix that has a key, completed by that cascade's events up to the prefix's last, or `later_too`.

    It has the stored cascade's content too, unless it has its own and `prefer_given` is set.
    """
    known = np.flatnonzero(prefixes.keys >= 0)
    if not len(known):
        return prefixes
    given, past = prefixes.take(known), stored.take(prefixes.keys[known])
    is_given = np.isin(past.owner << 32 | past.users, given.owner << 32 | given.users)
    last_place = np.maximum.reduceat(np.where(is_given, past.position, -1), past.offsets[:-1])
    last_time = given.times[given.offsets[1:] - 1]
    # Only a prefix that is just how the cascade began can end between two events of one time, or of none.
    all_stored = np.bincount(past.owner, is_given) == given.lengths
    is_opening = (all_stored & (last_place + 1 == given.lengths))[past.owner]
    before = np.where(is_opening, past.times < last_time[past.owner], ~(past.times > last_time[past.owner]))
    earlier = past.where(before | later_too | (past.position <= np.maximum(last_place, 0)[past.owner]))
    into = np.full(len(prefixes), -1)
    into[known] = np.arange(len(known))
    order = np.argsort(np.concatenate([known, np.flatnonzero(into < 0)]))
    whole = merged(earlier, prefixes, into).take(order)
    if not prefer_given or not prefixes.item_features:
        return whole
    given_content = has_content(prefixes.item_features)[:, None]
    features = {
        name: np.where(given_content, given, whole.item_features[name])
        for name, given in prefixes.item_features.items()
    }
    return replace(whole, item_features={**whole.item_features, **features})


def _event_lookup(memory: Memory) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct times; each event's user and time as one sorted number; and those events' cascades."""
    cascades = memory.cascades
    times, ticks = np.unique(cascades.times, return_inverse=True)
    codes = cascades.users << 32 | ticks
    order = np.argsort(codes, kind="stable")
    return times, codes[order], cascades.owner[order]


def with_matching_keys(prefixes: Cascades, memory: Memory) -> Cascades:
    """A prefix without a key gets that of the one remembered cascade with its users at its times, if one has.

    The same users at other times, or at none, are a habit, and stay in view.
    """
    asked = (prefixes.keys < 0) & (prefixes.lengths > (memory.clock == "relative"))
    timed = ~np.isnan(prefixes.times) & asked[prefixes.owner]
    if not timed.any():
        return prefixes
    times, codes, owners = memory.derived(_event_lookup)
    ticks = np.minimum(np.searchsorted(times, prefixes.times), len(times) - 1)
    events = np.flatnonzero(timed & (times[ticks] == prefixes.times))
    wanted = prefixes.users[events] << 32 | ticks[events]
    starts = np.searchsorted(codes, wanted)
    counts = np.searchsorted(codes, wanted, side="right") - starts
    pairs, n_shared = np.unique(
        np.repeat(prefixes.owner[events], counts) << 32 | owners[spans(starts, counts)], return_counts=True
    )
    prefix, cascade = np.divmod(pairs, 2**32)
    untimed_root = np.isnan(prefixes.times[prefixes.offsets[:-1]])
    whole = n_shared == (prefixes.lengths - untimed_root)[prefix]
    sole = whole & (np.bincount(prefix[whole], minlength=len(prefixes))[prefix] == 1)
    keys = prefixes.keys.copy()
    keys[prefix[sole]] = memory.cascades.keys[cascade[sole]]
    return replace(prefixes, keys=keys)
