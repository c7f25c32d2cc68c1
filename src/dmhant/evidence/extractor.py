"""From a batch and its memory to the features of candidates: the host's side of the kernels."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from dmhant.data.batches import Batch
from dmhant.data.context import Context
from dmhant.data.memory import Memory
from dmhant.evidence import cursor, sampling, shortlist
from dmhant.evidence.attributes import Profiles
from dmhant.evidence.content import Items, content_index, item_projection
from dmhant.evidence.describe import describe
from dmhant.evidence.features import ATTRIBUTES, COLUMN, FEATURES
from dmhant.evidence.index import Details, EventIndex, FriendIndex, event_index, friend_index
from dmhant.evidence.queries import PREFIX_FACTS, PlainFacts, Queries, plain_facts, queries_of
from dmhant.evidence.replies import reply_index
from dmhant.evidence.rhythm import rhythm_index
from dmhant.evidence.scale import TimeScale
from dmhant.evidence.votes import neighbour_votes

BLOCK = 1 << 16  # Candidates whose features are held at once in ranking: few enough for `reuse_freed_memory`
TEXTLESS_SHARE = 0.05  # Training sees this share of items without their content, as predictions may come.
UNBOUNDED = 2**30
TILTED_EVENTS = 256  # Users with more events are all tilted alike.
N_KERNEL_FACTS = len(PREFIX_FACTS) - len(PlainFacts._fields)


class Candidates(NamedTuple):
    """R rows with n candidates each."""

    users: np.ndarray  # (R, n)
    features: np.ndarray  # (R, n, features)
    corrections: np.ndarray  # (R, n) to add to a logit, so that a drawn user stands for those not drawn
    facts: np.ndarray  # (R, prefix facts)

    def with_known_targets(self) -> "Candidates":
        """Of a sample, the rows whose target is a candidate."""
        return Candidates(*(column[self.corrections[:, 0] > sampling.NOT_DRAWN] for column in self))


class Shortlists(NamedTuple):
    """The first `size` candidates of each row are its shortlist; the others stand for all the rest."""

    rows: slice
    candidates: Candidates
    size: int


# Completes the kernels' candidates for some rows with the facts and the features that need no kernel
Finish = Callable[[Candidates, slice], Candidates]


class Likenesses(NamedTuple):
    """How like one prefix the remembered cascades are."""

    overlap: dict[int, float]  # By the users that they share
    cosines: np.ndarray  # (M,) by their items' content


class Inputs(NamedTuple):
    """What every kernel starts from."""

    events: EventIndex
    graph: FriendIndex
    queries: Queries
    details: Details

    def flat(self) -> tuple:
        return *self[:-1], *self.details


def degrees_of(memory: Memory) -> np.ndarray:
    return np.bincount(memory.edges.ravel(), minlength=memory.n_users)


def _by_popularity(memory: Memory) -> np.ndarray:
    return np.argsort(-np.diff(memory.user_offsets), kind="stable").astype(np.int32)


class FeatureExtractor:
    """It keeps nothing from one call to the next.

    Args:
        history: The most events of one user that are read; None for all.
        window: The most users of a prefix that are read, besides its root; None for all.
    """

    def __init__(
        self, context: Context, live: bool, history: int | None = None, window: int | None = None
    ) -> None:
        self.context, self.training_memory = context, context.memory(live)
        self.scale, self.projection = (
            TimeScale.of(context.cascades, context.day),
            item_projection(context.cascades),
        )
        self.profiles = Profiles(context) if context.user_features else None
        self.history, self.window = history or UNBOUNDED, window or UNBOUNDED

    def memory_of(self, batch: Batch) -> Memory:
        return batch.memory or self.training_memory

    def _inputs(self, batch: Batch, vary: bool = False) -> tuple[Inputs, Finish]:
        memory = self.memory_of(batch)
        queries = queries_of(
            batch,
            memory,
            self.scale,
            vary,
            self.history,
            self.window,
            self.context.known_only,
        )
        time_left = (self.scale(self.training_memory.end) - queries.now) * (memory.clock == "absolute")
        facts = plain_facts(queries, batch.cascades.position, memory.derived(degrees_of), time_left)
        wanted = (
            self.profiles.wanted(memory, batch.cascades, batch.host_rows) if self.profiles else facts[:, :0]
        )

        def finish(found: Candidates, rows: slice) -> Candidates:
            if self.profiles:
                found.features[..., -len(ATTRIBUTES) :] = self.profiles.features(
                    memory, found.users, wanted[rows]
                )
            return found._replace(facts=np.hstack([facts[rows], found.facts]))

        has_content = not vary or torch.rand(len(batch.cascades)).numpy() > TEXTLESS_SHARE
        details = Details(
            Items.of(batch.cascades, self.projection, has_content),
            memory.derived(content_index, self.projection, self.scale),
            memory.derived(rhythm_index, self.scale),
            memory.derived(reply_index, self.scale),
        )
        return Inputs(
            memory.derived(event_index, self.scale), memory.derived(friend_index), queries, details
        ), finish

    def sample(
        self, batch: Batch, total: int, vary: bool = False, targets: np.ndarray | None = None
    ) -> Candidates:
        """Each row's target, or its several `targets`, and `total` drawn candidates after those."""
        inputs, finish = self._inputs(batch, vary)
        targets = np.where(batch.ends, -1, batch.host_targets)[:, None] if targets is None else targets
        has_graph, given = bool(len(inputs.graph.friends)), targets.shape[1]
        draws = sampling.Draws.of(given, total, has_graph, inputs.events.in_time_order)
        found = _empty(len(batch.host_rows), given + total)
        found.users[:, :given] = targets
        sampling.sample(*inputs.flat(), draws, torch.rand(*found.users.shape, 2), *found)
        return finish(found, slice(None))

    def votes(
        self, batch: Batch, blocks: Iterable[slice], decay: float, power: float
    ) -> Iterator[np.ndarray]:
        """The neighbour vote for each block of rows, as (rows, N)."""
        inputs, _ = self._inputs(batch)
        for rows in blocks:
            votes = np.empty((rows.stop - rows.start, self.memory_of(batch).n_users))
            neighbour_votes(inputs.events, inputs.queries, rows.start, decay, power, votes)
            yield votes

    def shortlists(
        self, batch: Batch, size: int, n_sampled: int, margin: int, tilt: float = 0.0
    ) -> Iterator[Shortlists]:
        """The rows in blocks. A shortlist of `size` 0, or within `margin` of all users, holds them all.

        A user's rough chance of a place on it is multiplied by (their events + 1) to the power `tilt`.
        """
        inputs, finish = self._inputs(batch)
        width = int(inputs.queries.n_candidates.max())
        # In an evaluation the training users decide, so that later rows change no earlier rank.
        n_users = width if batch.is_query else min(width, self.context.n_users)
        size, width = (size, size + n_sampled) if 0 < size < n_users - margin else (0, width)
        factors = np.arange(1, TILTED_EVENTS, dtype=np.float32) ** np.float32(tilt)
        sources = shortlist.Sources(self.training_memory.derived(_by_popularity), factors)
        step = max(BLOCK // width, 2)
        for start in range(0, len(batch.rows), step):
            rows = slice(start, min(start + step, len(batch.rows)))
            found = _empty(rows.stop - start, width)
            shortlist.shortlist(*inputs.flat(), sources, start, size, *found)
            yield Shortlists(rows, finish(found, rows), size or width)

    def inspect(self, batch: Batch, users: list[np.ndarray]) -> Iterator[tuple[Candidates, Likenesses]]:
        """Row by row: the given users as one row of candidates, and what is like the prefix."""
        inputs, finish = self._inputs(batch)
        place = cursor.new_cursor(*inputs)
        for row, chosen in enumerate(users):
            cursor.advance(*inputs, place, row)
            found = _empty(1, len(chosen))
            found.users[0], found.corrections[0], found.facts[0] = chosen, 0, place.facts
            describe(*inputs, place, found.users[0], found.features[0], np.empty(len(chosen), bool))
            slots = slice(place.states["n_touched"][0])
            touched, overlap = place.touched["cascade"][slots], place.similarity[slots, COLUMN["overlap"]]
            alike = dict(zip(touched.tolist(), overlap.tolist(), strict=True))
            yield finish(found, slice(row, row + 1)), Likenesses(alike, place.likeness.cosines)


def _empty(n_rows: int, width: int) -> Candidates:
    return Candidates(
        np.empty((n_rows, width), np.int64),
        np.empty((n_rows, width, len(FEATURES)), np.float32),
        np.empty((n_rows, width), np.float32),
        np.empty((n_rows, N_KERNEL_FACTS), np.float32),
    )
