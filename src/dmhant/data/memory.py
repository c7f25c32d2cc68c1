"""A memory: the events and friendships that a model may count from. It never changes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dmhant.data.cascades import Cascades, offsets_of
from dmhant.data.features import Features
from dmhant.data.interactions import NO_INTERACTIONS
from dmhant.data.settings import Clock


@dataclass(frozen=True, eq=False)
class Memory:
    """Remembered cascades, each once. A prefix never sees the one that has its own key.

    Attributes:
        n_users: The users whom a model with a memory scores. They may be more than it was trained on.
        edges: (2, F): `edges[0]` follows `edges[1]`.
        live: Whether a prefix sees only the events strictly before its last one, and not all of them.
    """

    cascades: Cascades
    n_users: int
    edges: np.ndarray
    clock: Clock
    live: bool = False
    user_features: Features = field(default_factory=dict)
    interactions: np.ndarray = field(default_factory=NO_INTERACTIONS.copy)
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def derived[T](self, build: Callable[..., T], *arguments: Hashable) -> T:
        """`build(self, *arguments)`, computed once. Its result must not be changed either."""
        if (build, arguments) not in self._derived:
            self._derived[build, arguments] = build(self, *arguments)
        return self._derived[build, arguments]

    @cached_property
    def timeline(self) -> np.ndarray:
        """(E,) all events in order of time; as listed, where times of two cascades cannot be compared."""
        if self.clock != "absolute":
            return np.arange(len(self.cascades.users))
        return np.argsort(self.cascades.known_times, kind="stable")

    @cached_property
    def by_user(self) -> np.ndarray:
        """(E,) all events, user by user, and each user's as in `timeline`."""
        return self.timeline[np.argsort(self.cascades.users[self.timeline], kind="stable")]

    @cached_property
    def user_offsets(self) -> np.ndarray:
        """(N + 1,) where each user's events start in `by_user`."""
        return offsets_of(np.bincount(self.cascades.users, minlength=self.n_users))

    @cached_property
    def end(self) -> float:
        """The time of the latest event."""
        return float(np.fmax.reduce(self.cascades.times))

    @cached_property
    def _place_by_key(self) -> np.ndarray:
        places = np.full(self.cascades.keys.max(initial=-1) + 2, -1)
        places[self.cascades.keys] = np.arange(len(self.cascades))
        return places

    def places_of(self, keys: np.ndarray) -> np.ndarray:
        """Where the cascades with these keys are among the remembered ones; −1 for any other key."""
        return self._place_by_key[np.minimum(keys, len(self._place_by_key) - 1)]

    def cutoffs(self, moments: np.ndarray) -> np.ndarray:
        """The time from which events are unseen, for prefixes that end at these moments.

        An unknown moment hides nothing, so the evaluator gives such a prefix training events only.
        """
        return np.nan_to_num(moments, nan=np.inf) if self.live else np.full(len(moments), np.inf)
