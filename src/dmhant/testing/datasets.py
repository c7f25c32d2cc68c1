"""Small data with a pattern that any model of the prefix can learn, and that popularity cannot."""

import numpy as np

from dmhant.data.dataset import Dataset
from dmhant.data.load import load_dataset

GROUPS, SIZE, CASCADES, MAX_LENGTH = 12, 8, 180, 12
USERS = GROUPS * SIZE


def planted(
    graph: bool = True, timed: bool = True, other_test_users: bool = False, split: str = "start"
) -> Dataset:
    """Equally active users, `u00` to `u95`, in groups of eight friends; a cascade stays in one group.

    A target's group has at most 7 users left, so knowing the group gives Hits@10 1; chance is about 0.11.
    """
    rng = np.random.default_rng(0)
    users, times = [], []
    for number in range(CASCADES):
        members = number % GROUPS * SIZE + rng.permutation(SIZE)[: rng.integers(3, SIZE)]
        if other_test_users and number >= CASCADES * 0.9:
            members = (members * 7 + 3) % USERS
        users.append([f"u{user:02}" for user in members])
        times.append((1000 + 100 * number + rng.integers(1, 60, len(members)).cumsum()).tolist())
    pairs = [(a, b) for a in range(USERS) for b in range(a // SIZE * SIZE, a)]
    return load_dataset(
        users,
        times=times if timed else None,
        edges=[(f"u{a:02}", f"u{b:02}") for a, b in pairs] if graph else None,
        split=split if timed else "random",
        max_length=MAX_LENGTH,
        published=timed,
    )


def long_and_growing() -> Dataset:
    """Uncut cascades, some longer than a network's window, among ever more users."""
    rng = np.random.default_rng(0)
    lengths = [260 if number % 12 == 6 else 4 for number in range(48)]
    users = [rng.permutation(280 + 2 * number)[:length] for number, length in enumerate(lengths)]
    times = [1000 * number + np.arange(length) for number, length in enumerate(lengths)]
    return load_dataset(users, times=times, edges=[(k, k + 1) for k in range(100)])
