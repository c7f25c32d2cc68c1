"""Rows of a log that tell more than who joined when: a user's repeated events, and who answered whom.

They are never targets. They are rows of `INTERACTION`, sorted and distinct.
"""

import numpy as np
import pandas as pd

from dmhant.data.cascades import Cascades

INTERACTION = np.dtype(
    [
        ("key", np.int64),  # Of the cascade
        ("user", np.int64),
        ("source", np.int64),  # Whom the user answered, or −1
        ("time", np.float64),  # NaN without an absolute clock
    ]
)
NO_INTERACTIONS = np.zeros(0, INTERACTION)


def interactions_of(
    keys: np.ndarray, users: np.ndarray, sources: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Without the rows that have neither a time nor a source, and so tell nothing."""
    if not len(keys):
        return NO_INTERACTIONS
    sources = np.where(sources == users, -1, sources)
    table = pd.DataFrame({"key": keys, "user": users, "source": sources, "time": times})
    table = table[(sources >= 0) | ~np.isnan(times)].drop_duplicates().sort_values(list(table))
    return np.asarray(table.to_records(index=False)).astype(INTERACTION)


def renumbered(rows: np.ndarray, users: np.ndarray, keys: np.ndarray | None = None) -> np.ndarray:
    """With each user's new number, and perhaps each cascade's. A user numbered −1 is left out."""
    rows = rows[users[rows["user"]] >= 0]
    return interactions_of(
        rows["key"] if keys is None else keys[rows["key"]],
        users[rows["user"]],
        np.append(users, -1)[rows["source"]],
        rows["time"],
    )


def on_absolute_clock(rows: np.ndarray, is_absolute: bool) -> np.ndarray:
    """Without their times, unless those of two cascades can be compared."""
    untimed = np.full(len(rows), np.nan)
    return rows if is_absolute else interactions_of(rows["key"], rows["user"], rows["source"], untimed)


def joined_interactions(*parts: np.ndarray) -> np.ndarray:
    rows = np.concatenate(parts)
    return interactions_of(rows["key"], rows["user"], rows["source"], rows["time"])


def within(rows: np.ndarray, cascades: Cascades, n_users: int) -> np.ndarray:
    """Those of these cascades and users. Of a censored cascade, none from after the last event of all."""
    if not len(rows):
        return rows
    is_later = rows["time"] > np.fmax.reduce(cascades.times)
    kept = np.isin(rows["key"], cascades.keys) & (rows["user"] < n_users) & (rows["source"] < n_users)
    return rows[kept & ~(is_later & np.isin(rows["key"], cascades.keys[cascades.censored]))]
