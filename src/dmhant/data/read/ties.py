"""The order of a table's rows says nothing about equal times: exports are often sorted by user."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from dmhant.data.read.arrays import keep_used
from dmhant.data.settings import DataSettings
from dmhant.util.errors import DataError

UNTIMED = np.iinfo(np.int64).min  # The sort key of an event that keeps its listed place
SORTED_SHARE = 0.99  # Of the steps from one user to the next; collations differ on a few ids.
BY_CHANCE = 1e-9  # Rows that are in order with a lower chance than this were sorted.

Coded = tuple[pa.Array, np.ndarray]  # Distinct ids, and places among them


def order_ties(
    rows: np.ndarray, keys: np.ndarray, cascades: Coded, users: Coded, settings: DataSettings
) -> int:
    """Reorder the `rows` of `users` that tie in `cascades` and `keys`, as `data.ties` says, and count them.

    Shuffling orders them by a hash of the seed, the cascade's id and the user's id, and of nothing else. That
    draws the root too: the first row of a sorted export is only the first in the alphabet.
    """
    (cascade_ids, owner), (names, user) = cascades, users
    follows = np.append(False, (keys[1:] == keys[:-1]) & (owner[1:] == owner[:-1])) & (keys != UNTIMED)
    ties = np.flatnonzero(follows | np.roll(follows, -1))

    def hashed(ids: pa.Array, places: np.ndarray) -> np.ndarray:
        used, among_used = keep_used(ids, places)
        texts = ids.filter(used).to_numpy(zero_copy_only=False)
        return hash_array(texts, hash_key=f"{settings.split_seed:016}", categorize=False)[among_used[places]]

    if len(ties) and settings.ties == "shuffled":
        hashes = hash_array(hashed(cascade_ids, owner[ties])) ^ hashed(names, user[rows[ties]])
        rows[ties] = rows[ties][np.lexsort((hash_array(hashes), np.cumsum(~follows[ties])))]
    return len(ties)


def refuse_sorted_users(name: str, offsets: np.ndarray, names: pa.Array, users: np.ndarray) -> None:
    """Raise if the users of each cascade, with or without its root, rise or fall as text or as numbers."""
    lower = pc.utf8_lower(names)
    as_numbers = pc.utf8_lpad(names, 24, " ")
    spellings = (names, lower, pc.replace_substring_regex(lower, r"[^\pL\pN]", ""), as_numbers)
    position = np.arange(len(users)) - np.repeat(offsets[:-1], np.diff(offsets))
    for spelling in spellings:
        steps = np.diff(np.asarray(pc.rank(spelling, tiebreaker="dense"), np.int64)[users], prepend=0)
        for roots in (0, 1):
            judged = position > roots
            # n users are in order by chance once in n! times.
            if -np.log(position[judged] + 1 - roots).sum() > np.log(BY_CHANCE):
                continue
            if max((steps[judged] > 0).mean(), (steps[judged] < 0).mean()) >= SORTED_SHARE:
                raise DataError(
                    f"{name} has no times, and the rows of each cascade are sorted by user, so the order of "
                    "joining is lost and a model would learn the alphabet. Export the events with their "
                    "times. If users did join in this order, set data.ties=listed."
                )
