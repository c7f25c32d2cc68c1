"""The order of a table's rows says nothing about equal times: exports are often sorted by user."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.util.errors import DataError

SORTED_SHARE = 0.99  # Of the steps from one user to the next; collations differ on a few ids.
BY_CHANCE = 1e-9  # Rows that are in order with a lower chance than this were sorted.


def tie_breakers(
    cascade_ids: pa.Array, cascades: np.ndarray, names: pa.Array, users: np.ndarray, seed: int
) -> np.ndarray:
    """For each event, a hash of the seed, its cascade's id and its user's id, and of nothing else."""
    from pandas.util import hash_array

    def hashed(ids: pa.Array, places: np.ndarray) -> np.ndarray:
        coded = pa.array(places).dictionary_encode()
        texts = ids.take(coded.dictionary).to_numpy(zero_copy_only=False)
        return hash_array(texts, hash_key=f"{seed:016}", categorize=False)[np.asarray(coded.indices)]

    return hash_array(hash_array(hashed(cascade_ids, cascades)) ^ hashed(names, users))


def refuse_sorted_users(name: str, cascades: np.ndarray, names: pa.Array, users: np.ndarray) -> None:
    """Raise if the users of each cascade, with or without its root, rise or fall as text or as numbers."""
    lower = pc.utf8_lower(names)
    as_numbers = pc.utf8_lpad(names, 24, " ")
    spellings = (names, lower, pc.replace_substring_regex(lower, r"[^\pL\pN]", ""), as_numbers)
    joins = np.diff(cascades, prepend=-1) == 0
    position = np.arange(len(users)) - np.maximum.accumulate(np.where(joins, 0, np.arange(len(users))))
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
