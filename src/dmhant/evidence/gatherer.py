"""Evidence for batches: the host's side of the scorer."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch

from dmhant.data.batches import Batch
from dmhant.data.cascades import Cascades
from dmhant.data.memory import Memory
from dmhant.data.splits import Context
from dmhant.evidence import candidates, kinds, records, walk
from dmhant.ops.kernels.jit import threads

PLAIN_FACTS = 10
ROW_FACTS = PLAIN_FACTS + records.ROW_FACTS
UNTIMED_SHARE = 0.05  # Training sees this share of cascades without their times, as predictions may come,
STALE_SHARE = 0.1  # and this share with a memory whose activity stopped a while ago.


class Sample(NamedTuple):
    """R rows with n candidates each, of which the first is the target."""

    users: np.ndarray  # (R, n)
    evidence: np.ndarray  # (R, n, kinds)
    corrections: np.ndarray  # (R, n) to add to the logits
    row_facts: np.ndarray  # (R, ROW_FACTS)


@cache
def _even_draws(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Bounds and lots for the sources that depend on the prefix, with no chance in them."""
    bounds = 1 + (count - 1) * np.array([0, 0, 0, 3, 5, 7, 8]) // 8
    lots = np.arange(count)[:, None] * np.array([0.7548776662, 0.5698402910]) % 1
    return bounds, lots.astype(np.float32)


class Gatherer:
    def __init__(self, context: Context, live: bool) -> None:
        self.context, self.live = context, live
        self.tables, self.ties = kinds.tables(), records.ties_of(context)
        training = context.cascades
        gaps = np.diff(training.times)[training.position[1:] > 0]
        self.unit = float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0
        self.origin = float(np.nan_to_num(np.fmin.reduce(training.times)))
        self.remember(training)
        self.training_end = self.end

    def remember(self, cascades: Cascades) -> None:
        self.memory = Memory(cascades, self.context.n_users)
        times = (cascades.times - self.origin) / self.unit
        self.events = records.events_of(self.memory, times, self.context.cascades)
        self.end = float(np.fmax.reduce(times))
        self._walks: records.Walk | None = None

    def _walks_for(self, batch: Batch) -> records.Walk:
        walks = self._walks
        if walks is None or len(walks.fade) < threads() or walks.fade.shape[1] < batch.longest:
            longest = max(batch.longest, self.context.max_length)
            walks = self._walks = records.new_walk(
                threads(), len(self.memory.cascades), self.context.n_users, longest
            )
        return walks

    def queries(self, batch: Batch, vary: bool = False) -> tuple[records.Queries, np.ndarray]:
        """The batch as the kernels read it, and (R, PLAIN_FACTS) facts on its rows that need no memory."""
        cascades, absolute = batch.cascades, self.context.clock == "absolute"
        owner, is_root = cascades.owner, cascades.position == 0
        time = now = (cascades.times - self.origin) / self.unit
        if batch.is_query and absolute:
            untimed = np.isnan(time[cascades.offsets[1:] - 1])[owner]
            now = np.where(untimed, np.nextafter(self.end, np.inf), time)
        if absolute and not self.live:
            now = np.minimum(
                now, np.nextafter(self.end, np.inf)
            )  # Activity fades no further than memory reaches.
        horizon = now
        if vary:
            lots, wait = torch.rand(2, len(cascades), dtype=torch.float64).numpy()[:, owner]
            time = np.where((lots < UNTIMED_SHARE) & (absolute | ~is_root), np.nan, time)
            now = now if absolute else time
            stale = absolute & (lots > 1 - STALE_SHARE) & (not self.live)
            horizon = np.where(stale, now - (self.end / 4) * wait**2, now)
        unknown = np.isnan(now)
        gap = np.where(is_root, np.nan, np.diff(time, prepend=0))
        known_gaps = np.cumsum(np.nan_to_num(gap))
        age = records.ages_of(cascades, time)
        hidden = self.memory.hidden(cascades, batch.is_query)
        queries = records.Queries(
            cascades.offsets,
            cascades.users,
            time,
            age,
            known_gaps - known_gaps[cascades.offsets[owner]],
            now,
            np.where(unknown, -np.inf, horizon),
            # Live memory cannot place an untimed root, which therefore sees the training events.
            (unknown & self.live).astype(np.int64),
            np.where(unknown, 0.5, now) if self.live else np.full(len(now), np.inf),
            hidden.indptr.astype(np.int64),
            hidden.indices.astype(np.int64),
        )
        repeat = ~is_root & (cascades.users == np.roll(cascades.users, 1))
        spans = (gap, np.where(is_root, np.nan, np.roll(gap, 1)), age, age / np.maximum(cascades.position, 1))
        facts = (
            np.log1p(cascades.position),
            is_root,
            repeat,
            np.isnan(time),
            # Cascades are cut off where the record stops, and users' habits drift on the way there.
            np.log1p(np.nan_to_num(np.maximum(self.training_end - now, 0)) * absolute),
            np.log1p(self.ties.degrees[cascades.users].sum(axis=1)),
            *(np.log(np.nan_to_num(span, nan=1) + 1e-3) for span in spans),
        )
        return queries, np.column_stack(facts)[batch.host_rows].astype(np.float32)

    def sample(self, batch: Batch, draws: int, vary: bool = False) -> Sample:
        """Evidence for each row's target and for `draws` other candidates."""
        queries, plain = self.queries(batch, vary)
        weights = np.array(
            [4, 3, 3, 2, 3 * bool(len(self.ties.friend)), 2 * (self.context.clock == "absolute")]
        )
        bounds = 1 + np.ceil(draws * np.append(0, weights.cumsum()) / weights.sum()).astype(np.int64)
        shape = len(batch.host_rows), draws + 1
        users = np.empty(shape, np.int64)
        users[:, 0] = batch.host_targets
        evidence, corrections = np.empty((*shape, len(kinds.KINDS)), np.float32), np.empty(shape, np.float32)
        facts = np.empty((shape[0], records.ROW_FACTS), np.float32)
        loads, owners = np.zeros(threads()), np.empty(len(batch.cascades), np.int64)
        for cascade in np.argsort(-batch.cascades.lengths):
            owners[cascade] = loads.argmin()
            loads[owners[cascade]] += batch.cascades.lengths[cascade]
        memory = self.tables, self.events, self.ties, queries, self._walks_for(batch)
        lots = torch.rand(*shape, 2)
        candidates.sample(*memory, owners, batch.host_rows, bounds, lots, users, evidence, corrections, facts)
        return Sample(users, evidence, corrections, np.hstack([plain, facts]))

    def rows(self, batch: Batch) -> Iterator[np.ndarray]:
        """Walk to each row in turn, and yield its facts. The methods below speak of the row reached."""
        queries, plain = self.queries(batch)
        state, current = walk.part_of(self._walks_for(batch), 0), -1
        self._here = self.tables, self.events, self.ties, queries, state
        for position, facts in zip(batch.host_rows, plain, strict=True):
            if (cascade := batch.cascades.owner[position]) != current:
                walk.begin(queries, state, current := cascade)
            walk.advance(*self._here, position)
            yield np.concatenate([facts, state.row])

    def shortlist(self, size: int) -> np.ndarray:
        """Up to `size` users worth describing: the most popular, and those that evenly spaced draws reach."""
        _, events, ties, queries, state = self._here
        bounds, lots = _even_draws(size - size // 4)
        users = np.full(len(lots), -1)
        candidates.draw(events, ties, queries, state, state.counters[walk.NEXT] - 1, bounds, lots, users)
        return np.unique(np.concatenate([users[users >= 0], self._by_popularity[: size // 4 + 1]]))

    @cached_property
    def _by_popularity(self) -> np.ndarray:
        return np.argsort(-self.context.class_counts[: self.context.n_users], kind="stable")

    def describe(self, users: np.ndarray) -> torch.Tensor:
        """(users, kinds) evidence."""
        out = torch.empty(len(users), len(kinds.KINDS))
        candidates.describe_users(*self._here, users, out)
        return out

    def view(self, user: int) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        """The prefix, now in the data's unit, the user's visible events, and their cascades' similarity."""
        queries, state = self._here[3:]
        position = state.counters[walk.NEXT] - 1
        own = slice(*self.events.starts[user : user + 2])
        slots = state.slot[self.events.cascade[own]]
        seen = self.events.keys[queries.mode[position], own] < queries.cutoff[position]
        visible = seen & (slots != walk.HIDDEN)
        return (
            queries.users[state.counters[walk.START] : position + 1],
            np.fmax(queries.now[position], queries.time[position]) * self.unit + self.origin,
            self.memory.by_user[own][visible],
            np.where(slots >= 0, state.similarity[slots, 0], 0)[visible],
        )
