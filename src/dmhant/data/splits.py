"""The four splits, and the training context: all that a model may know."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from dmhant.data.cascades import Cascades, offsets_of
from dmhant.data.dataset import TEST, TRAIN, UNUSED, VALID, Dataset
from dmhant.data.settings import Clock, SplitKind
from dmhant.util.errors import DataError


@dataclass(frozen=True, eq=False)
class Splits:
    """The cascades of each part, cut to the data set's `max_length`."""

    train: Cascades
    valid: Cascades
    test: Cascades


@dataclass(frozen=True, eq=False)
class Context:
    """What a model is built from. It holds no validation or test event.

    Attributes:
        n_users: N, the number of candidates.
        edges: (2, F): `edges[0]` follows `edges[1]`. F is 0 without a graph.
        cascades: The training cascades, for graphs, counts and memories.
        clock: `none` when there are no times.
        end_symbol: Whether batches have the end symbol, class N, as a target.
        repeat_last: Whether the last user is repeated before it.
    """

    n_users: int
    edges: np.ndarray
    cascades: Cascades
    clock: Clock = "none"
    split: SplitKind = "random"
    max_length: int = 200
    end_symbol: bool = False
    repeat_last: bool = False

    @property
    def n_classes(self) -> int:
        return self.n_users + self.end_symbol

    @cached_property
    def follows(self) -> sparse.csr_array:
        """(N, N), binary: row a marks the users whom a follows."""
        ones = np.ones(self.edges.shape[1], np.float32)
        return sparse.csr_array((ones, (self.edges[0], self.edges[1])), shape=(self.n_users, self.n_users))

    @cached_property
    def friends(self) -> sparse.csr_array:
        """(N, N), binary and symmetric."""
        return self.follows.maximum(self.follows.T).tocsr()

    @cached_property
    def class_counts(self) -> np.ndarray:
        """How often each class is a training target."""
        targets = self.cascades.users[self.cascades.position > 0]
        counts = np.bincount(targets, minlength=self.n_classes)
        counts[self.n_users :] = (self.cascades.lengths + self.repeat_last < self.max_length).sum()
        return counts


def split(dataset: Dataset) -> Splits:
    """Divide a data set as its settings say."""
    settings = dataset.settings
    used = np.flatnonzero(dataset.parts != UNUSED)
    rng = np.random.default_rng(settings.split_seed)
    if settings.split == "time":
        train, valid, test = _by_time(dataset.cascades.take(used))
    else:
        groups = _whole_cascades(settings.split, used, dataset.parts, rng)
        train, valid, test = (dataset.cascades.take(group) for group in groups)
    if settings.train_share < 1:
        kept = rng.permutation(len(train))[: round(settings.train_share * len(train))]
        train = train.take(np.sort(kept))
    parts = Splits(
        *(part.cut(settings.max_length) if settings.max_length else part for part in (train, valid, test))
    )
    sizes = [part.n_targets for part in (parts.train, parts.valid, parts.test)]
    if not all(sizes):
        raise DataError(
            f"Too few events to train, validate and test on: the {settings.split!r} split of {len(used)} "
            f"usable cascades leaves {sizes[0]} training, {sizes[1]} validation and {sizes[2]} test targets. "
            "Give more cascades of two or more users, or try another data.split."
        )
    return parts


def _whole_cascades(
    kind: SplitKind | None, used: np.ndarray, parts: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    if kind == "given":
        train, valid, test = (np.flatnonzero(parts == part) for part in (TRAIN, VALID, TEST))
        if not len(valid):
            train, valid = np.split(rng.permutation(train), [len(train) * 9 // 10])
        return [np.sort(train), np.sort(valid), test]
    order = used if kind == "start" else rng.permutation(used)
    return [np.sort(group) for group in np.split(order, [len(used) * 8 // 10, len(used) * 9 // 10])]


def _by_time(cascades: Cascades) -> list[Cascades]:
    """Two moments cut all events 80 / 10 / 10. Each period keeps its targets' whole prefixes."""
    if not len(cascades):
        return [cascades] * 3
    times = np.where(np.isnan(cascades.times), cascades.start_times()[cascades.owner], cascades.times)
    moments = np.sort(times)[[len(times) * 8 // 10, len(times) * 9 // 10]]
    periods, before = [], np.zeros(len(cascades), np.int64)
    for moment in (*moments, np.inf):
        reached = np.bincount(cascades.owner[times < moment], minlength=len(cascades))
        active = np.flatnonzero(reached > before)
        periods.append(replace(cascades, first=np.maximum(before, 1)).take(active, reached[active]))
        before = reached
    return periods


def context_of(dataset: Dataset, train: Cascades) -> Context:
    """The context for training on `train`, with `data.noise` added to its graph and cascades."""
    settings, edges = dataset.settings, dataset.edges
    assert settings.clock and settings.split
    if settings.noise:
        rng = np.random.default_rng([settings.split_seed, 1])
        edges = _with_false_edges(edges, dataset.n_users, settings.noise, rng)
        train = _with_false_members(train, dataset.n_users, settings.noise, rng)
    # A cascade that is cut off by a moment in time has no known end.
    end_symbol = settings.published and settings.split != "time"
    rules = settings.clock, settings.split, settings.max_length or 200, end_symbol, bool(settings.repeat_last)
    return Context(dataset.n_users, edges, train, *rules)


def _with_false_edges(edges: np.ndarray, n_users: int, share: float, rng: np.random.Generator) -> np.ndarray:
    extra = rng.integers(n_users, size=(2, round(share * edges.shape[1])))
    return np.unique(np.concatenate([edges, extra[:, extra[0] != extra[1]]], axis=1), axis=1)


def _with_false_members(cascades: Cascades, n_users: int, share: float, rng: np.random.Generator) -> Cascades:
    """Put random users right after random events, at those events' times."""
    real = len(cascades.users)
    after = np.concatenate([np.arange(real), rng.integers(real, size=round(share * real))])
    users = np.concatenate([cascades.users, rng.integers(n_users, size=len(after) - real)])
    _, new = np.unique(cascades.owner[after] * n_users + users, return_index=True)
    kept = new[np.lexsort((new, after[new]))]
    lengths = np.bincount(cascades.owner[after[kept]], minlength=len(cascades))
    return replace(
        cascades, offsets=offsets_of(lengths), users=users[kept], times=cascades.times[after[kept]]
    )
