"""The four ways to split a data set."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dmhant.data.cascades import Cascades
from dmhant.data.dataset import TEST, TRAIN, UNUSED, VALID, Dataset
from dmhant.util.errors import DataError


@dataclass(frozen=True, eq=False)
class Splits:
    """The cascades of each part, in order of their keys, and cut if `data.max_length` is set."""

    train: Cascades
    valid: Cascades
    test: Cascades

    def parts(self) -> tuple[Cascades, Cascades, Cascades]:
        return self.train, self.valid, self.test


def split(dataset: Dataset) -> Splits:
    """Divide a data set as its settings say."""
    settings, cascades = dataset.settings, dataset.cascades.cut(dataset.settings.max_length)
    rng = np.random.default_rng(settings.split_seed)
    if settings.split == "time":
        train, valid, test = _by_time(cascades, dataset.parts != UNUSED)
    else:
        train, valid, test = (cascades.take(np.sort(group)) for group in _whole_cascades(dataset, rng))
    if settings.train_share < 1:
        kept = rng.permutation(len(train))[: round(settings.train_share * len(train))]
        train = train.take(np.sort(kept))
    return with_targets(Splits(train, valid, test), dataset)


def with_targets(splits: Splits, dataset: Dataset) -> Splits:
    """`splits`, unless a part has nothing to predict."""
    sizes = [part.n_targets for part in splits.parts()]
    if not all(sizes):
        raise DataError(
            f"Too few events to train, validate and test on: the {dataset.settings.split!r} split of "
            f"{np.count_nonzero(dataset.parts != UNUSED)} usable cascades leaves {sizes[0]} training, "
            f"{sizes[1]} validation and {sizes[2]} test targets. Give more distinct cascades of two or "
            "more users, or try another data.split."
        )
    return splits


def _whole_cascades(dataset: Dataset, rng: np.random.Generator) -> list[np.ndarray]:
    used = np.flatnonzero(dataset.parts != UNUSED)
    if dataset.settings.split == "given":
        train, valid, test = (np.flatnonzero(dataset.parts == part) for part in (TRAIN, VALID, TEST))
        if not len(valid):
            train, valid = _at_random(dataset, train, [len(train) * 9 // 10], rng)
        return [train, valid, test]
    bounds = [len(used) * 8 // 10, len(used) * 9 // 10]
    return (
        np.split(used, bounds)
        if dataset.settings.split == "start"
        else _at_random(dataset, used, bounds, rng)
    )


def twin_groups(cascades: Cascades) -> np.ndarray:
    """(M,) a number for each cascade, in order of first use, that only identical cascades share."""
    if not len(cascades):
        return np.zeros(0, np.int64)
    times, users = cascades.hashes()
    _, first, group = np.unique(users + times * np.uint64(3), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[group]


def _at_random(
    dataset: Dataset, used: np.ndarray, bounds: list[int], rng: np.random.Generator
) -> list[np.ndarray]:
    """Shuffle `used` and divide it near `bounds`. Unless copies are kept, twins stay together."""
    keep_copies = dataset.settings.copies == "keep"
    group = np.arange(len(used)) if keep_copies else twin_groups(dataset.cascades.take(used))
    n_groups = group.max(initial=-1) + 1
    turn = np.argsort(rng.permutation(n_groups))[group]
    sizes = np.bincount(turn)
    cuts = np.searchsorted(np.cumsum(sizes) - sizes / 2, bounds).tolist()
    for number in range(len(cuts)):  # However large a group is, each part gets one.
        earliest = cuts[number - 1] + 1 if number else 1
        cuts[number] = min(max(cuts[number], earliest), n_groups - len(cuts) + number)
    part = np.searchsorted(cuts, turn, side="right")
    return [used[part == number] for number in range(len(cuts) + 1)]


def _by_time(cascades: Cascades, usable: np.ndarray) -> list[Cascades]:
    """Two moments cut the usable cascades' events 80 / 10 / 10. A period keeps its targets' whole prefixes.

    Cascades of one user go along: were they left out, a lone root would show that someone will follow it.
    """
    times = cascades.known_times
    counted = np.sort(times[usable[cascades.owner]])
    if not len(counted):
        return [cascades.take(np.flatnonzero(usable))] * 3
    periods, before = [], np.zeros(len(cascades), np.int64)
    for moment in (*counted[[len(counted) * 8 // 10, len(counted) * 9 // 10]], np.inf):
        reached = np.bincount(cascades.owner[times < moment], minlength=len(cascades))
        active = np.flatnonzero((reached > before) & (usable | (cascades.lengths == 1)))
        period = replace(cascades, first=np.maximum(before, 1), censored=np.ones(len(cascades), bool))
        periods.append(period.take(active, reached[active]))
        before = reached
    return periods
