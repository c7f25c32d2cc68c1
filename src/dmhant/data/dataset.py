"""A data set: cascades, a friendship graph, and the rules by which it is split."""

from __future__ import annotations

import hashlib
import html
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dmhant.data.cascades import Cascades
from dmhant.data.features import Features, rows_of
from dmhant.data.interactions import NO_INTERACTIONS, renumbered
from dmhant.data.settings import SECONDS_PER_UNIT, DataSettings
from dmhant.util.extras import require

TRAIN, VALID, TEST, UNUSED = 0, 1, 2, -1


def distinct_edges(pairs: np.ndarray) -> np.ndarray:
    """(2, F) edges, sorted, without repeats or self-loops."""
    follower, followed = pairs[:, pairs[0] != pairs[1]].astype(np.int64)
    keys = np.sort(follower << 32 | followed)
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], 2**32))


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Made by `dmhant.load_dataset`.

    Attributes:
        name: The benchmark's or the file's name.
        user_ids: (N,) objects: every user's id, as text. A user's number is their place here. Loading sorts
            them; a run moves those whom its training does not know to the end.
        cascade_ids: (M,) objects: the id of every cascade, as text.
        cascades: Every cascade, uncut and without repeated users, in order of first recorded time.
            An untimed root has time 0 on a relative clock, and NaN on an absolute one.
        edges: (2, F) int64, sorted and distinct, without self-loops: `edges[0]` follows `edges[1]`.
        parts: (M,) int8: the split that the files give (TRAIN where they give none), or UNUSED for a cascade
            that no split takes because of its length.
        settings: With `clock` and `split` filled in.
        counts: `cascades`, `users`, `events` and `edges` as read, and how much of each was set aside.
        notes: Sentences on everything that reading dropped, cut or assumed.
        dated: Whether the times were dates, and so are seconds. Numbers may be in any unit.
        origins: (M,) on a relative clock, the time that each cascade's root had in the input.
        user_features: Named arrays with a row for each user.
        interactions: Users' repeated events, and who answered whom.
        texts: (M,) objects, if the items have text; "" for one that has none.
    """

    name: str
    user_ids: np.ndarray
    cascade_ids: np.ndarray
    cascades: Cascades
    edges: np.ndarray
    parts: np.ndarray
    settings: DataSettings
    counts: dict[str, int]
    notes: tuple[str, ...]
    dated: bool
    origins: np.ndarray
    user_features: Features = field(default_factory=dict)
    interactions: np.ndarray = field(default_factory=NO_INTERACTIONS.copy)
    texts: np.ndarray | None = None

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def seconds_per_unit(self) -> float | None:
        """Of the times, where they were dates or `data.time_unit` says."""
        return 1.0 if self.dated else SECONDS_PER_UNIT.get(self.settings.time_unit or "")

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, whatever file or layout it came from."""
        digest = hashlib.sha256("\0".join(self.user_ids).encode())
        cascades = self.cascades
        times = np.nan_to_num(cascades.times, nan=-np.inf)
        for array in (cascades.offsets, cascades.users, times, self.edges, self.parts, self.interactions):
            digest.update(np.ascontiguousarray(array).data)
        for features in (cascades.event_features, cascades.item_features, self.user_features):
            for name, array in sorted(features.items()):
                digest.update(name.encode() + array.tobytes())
        digest.update("\0".join(() if self.texts is None else self.texts).encode())
        return digest.hexdigest()[:16]

    def renumbered(self, order: np.ndarray) -> Dataset:
        """The same data with user `order[i]` as user i."""
        number = np.argsort(order)
        return replace(
            self,
            user_ids=self.user_ids[order],
            cascades=replace(self.cascades, users=number[self.cascades.users]),
            edges=distinct_edges(number[self.edges]),
            user_features=rows_of(self.user_features, order),
            interactions=renumbered(self.interactions, number),
        )

    def to_dgl(self) -> Any:
        """The friendship graph in DGL, from follower to followed. Node i is `graph.user_ids[i]`."""
        dgl = require("dgl")
        import torch

        graph = dgl.graph(tuple(torch.tensor(self.edges)), num_nodes=self.n_users)
        graph.user_ids = self.user_ids
        return graph

    def _facts(self) -> dict[str, Any]:
        return {
            "cascades": len(self.cascades),
            "users": self.n_users,
            "events": len(self.cascades.users),
            "edges": self.edges.shape[1],
            "clock": self.settings.clock,
            "split": self.settings.split,
        }

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {', '.join(f'{k}={v}' for k, v in self._facts().items())})"

    def _repr_html_(self) -> str:
        rows = "".join(f"<tr><th>{key}</th><td>{value}</td></tr>" for key, value in self._facts().items())
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        return f"<table><caption>{html.escape(self.name)}</caption>{rows}</table><ul>{notes}</ul>"
