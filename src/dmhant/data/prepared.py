"""A data set made ready for a run: split, cleared of what would flatter its figures, and with its context."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from dmhant.data.cascade_edges import relation_behind
from dmhant.data.cascades import Cascades
from dmhant.data.clock import length_of_day
from dmhant.data.content import EMBEDDING, TextEncoder, encoded
from dmhant.data.context import WINDOW, Context
from dmhant.data.copies import copies_in
from dmhant.data.dataset import Dataset, distinct_edges
from dmhant.data.features import rows_of
from dmhant.data.interactions import NO_INTERACTIONS, joined_interactions, within
from dmhant.data.memory import Memory
from dmhant.data.noise import with_noise
from dmhant.data.splits import Splits, split, twin_groups, with_targets
from dmhant.util.errors import ConfigError
from dmhant.util.text import counted

Part = Literal["train", "valid", "test"]
PARTS: tuple[Part, ...] = ("train", "valid", "test")


@dataclass(frozen=True, eq=False)
class Prepared:
    """Users are numbered so that the known ones are always the first so many.

    Attributes:
        dataset: Every event, with those that `update` added.
        arrivals: When each user after the context's became known, in order; ∞ for never. Users whom `update`
            added come after these, and take no part in an evaluation.
        added_edges: (2, F) the friendships that `update` added.
        source: The fingerprint of the data set as it was loaded.
        findings: How many events, cascades and edges the evaluation rules set aside.
        encoder: What turned the items' text into their features, if anything did.
        added_interactions: Those that `update` added.
    """

    dataset: Dataset
    splits: Splits
    context: Context
    arrivals: np.ndarray
    added_edges: np.ndarray
    source: str
    findings: dict[str, int] = field(default_factory=dict)
    encoder: TextEncoder | None = None
    added_interactions: np.ndarray = field(default_factory=NO_INTERACTIONS.copy)
    _memories: dict[tuple[str, bool], Memory] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, dataset: Dataset, encoder: str | None = None, hold_out: bool = True) -> Prepared:
        """Split a data set, and apply the evaluation rules.

        Args:
            encoder: A sentence-transformers model, to be used in place of TF-IDF.
            hold_out: If false, every event is a training event.
        """
        settings, source, none = dataset.settings, dataset.fingerprint, dataset.cascades.take(np.arange(0))
        splits = split(dataset) if hold_out else Splits(dataset.cascades, none, none)
        assert settings.clock and settings.split
        edges, findings, arrivals = dataset.edges, dict[str, int](), np.zeros(0)
        if hold_out and settings.copies == "drop" and settings.split != "time":
            splits, findings = _without_copies(splits, dataset)
        if settings.cascade_edges == "past" and (relation := relation_behind(edges, dataset.cascades)):
            edges = edges[:, relation(edges, splits.train)]
            findings["future_edges"] = dataset.edges.shape[1] - edges.shape[1]
        graph_from_cascades = edges.shape[1] < 0.98 * dataset.edges.shape[1]
        if settings.candidates == "known":
            if settings.users == "cascades":  # To be in such a graph, and not in training, is to join later.
                edges = edges[:, np.isin(edges, splits.train.users).all(axis=0)]
            since = _known_since(dataset, splits.train, edges)
            order = np.argsort(since, kind="stable")
            number, arrivals = np.argsort(order), since[order][since[order] > -np.inf]
            dataset, edges = dataset.renumbered(order), distinct_edges(number[edges])
            splits = Splits(*(replace(part, users=number[part.users]) for part in splits.parts()))
        n_users = dataset.n_users - len(arrivals)
        dataset, splits, text_encoder = _with_text_features(dataset, splits, encoder)
        day = length_of_day(splits.train.times, dataset.seconds_per_unit)
        context = Context(
            n_users,
            edges,
            splits.train,
            settings.clock,
            settings.split,
            max_length=settings.max_length or WINDOW,
            # A cascade that is cut off by a moment in time has no known end.
            end_symbol=settings.published and settings.split != "time",
            repeat_last=bool(settings.repeat_last),
            uncut=settings.max_length is None,
            known_only=settings.candidates == "known",
            graph_from_cascades=graph_from_cascades,
            user_features=rows_of(dataset.user_features, np.arange(n_users)),
            interactions=within(dataset.interactions, splits.train, n_users),
            day=day if settings.clock == "absolute" else None,
        )
        if settings.noise:
            context = with_noise(context, settings.noise, settings.split_seed)
        return cls(dataset, splits, context, arrivals, edges[:, :0], source, findings, text_encoder)

    def notes(self) -> list[str]:
        """Sentences on the findings."""
        sentences = {
            "copied_events": ("event", "Dropped {} that an earlier cascade also has (data.copies)."),
            "twin_cascades": (
                "cascade",
                "Found {} identical to another, and kept each set on one side of the split (data.copies).",
            ),
            "future_edges": (
                "edge",
                "Nearly every edge joins two members of a cascade, so the graph seems made from the cascades "
                "and would give the answers away. Dropped {} that no training event supports "
                "(data.cascade_edges).",
            ),
        }
        return [
            text.format(counted(self.findings[key], thing))
            for key, (thing, text) in sentences.items()
            if self.findings.get(key)
        ]

    def n_known(self, moments: np.ndarray) -> np.ndarray:
        """How many users are known just before each moment; those of training, where that is unknown."""
        return self.context.n_users + np.searchsorted(self.arrivals, np.nan_to_num(moments, nan=-np.inf))

    def newcomers(self, cascades: Cascades) -> np.ndarray:
        """(E,) bool: the targets whose user was not known at the event before."""
        return cascades.is_target & (cascades.users >= self.n_known(np.roll(cascades.times, 1)))

    def memory(self, scope: Part | Literal["all"], live: bool) -> Memory:
        """Every event of the data set, uncut; or what the evaluator remembers for one part.

        That is the training events or, if live, all up to and including that part.
        """
        scope = scope if live or scope == "all" else "train"
        if (scope, live) not in self._memories:
            cascades, n_users, edges = self._everything() if scope == "all" else self._up_to(scope)
            features = rows_of(self.dataset.user_features, np.arange(n_users))
            interactions = within(self.dataset.interactions, cascades, n_users)
            if scope == "all" and len(self.added_interactions):
                interactions = joined_interactions(interactions, self.added_interactions)
            self._memories[scope, live] = Memory(
                cascades, n_users, edges, self.context.clock, live, features, interactions
            )
        return self._memories[scope, live]

    def _everything(self) -> tuple[Cascades, int, np.ndarray]:
        edges = self.context.edges
        if self.added_edges.size:
            edges = distinct_edges(np.concatenate([edges, self.added_edges], axis=1))
        return self.dataset.cascades, self.dataset.n_users, edges

    def _up_to(self, part: Part) -> tuple[Cascades, int, np.ndarray]:
        cascades = self.context.cascades
        for later in self.splits.parts()[1 : PARTS.index(part) + 1]:
            cascades += later
        _, last = np.unique(cascades.keys[::-1], return_index=True)
        return (
            cascades.take(len(cascades) - 1 - last),
            self.context.n_users + len(self.arrivals),
            self.context.edges,
        )


def _with_text_features(
    dataset: Dataset, splits: Splits, name: str | None
) -> tuple[Dataset, Splits, TextEncoder | None]:
    """Items that came with embeddings keep those, unless an encoder is named."""
    if name and dataset.texts is None:
        raise ConfigError(
            "model.encoder is set, but the items have no text. Set data.columns.text or data.items."
        )
    if dataset.texts is None or (EMBEDDING in dataset.cascades.item_features and not name):
        return dataset, splits, None
    encoder, features = encoded(dataset.texts, splits.train.keys, name)
    features = {**dataset.cascades.item_features, **features}
    whole, *parts = (
        replace(cascades, item_features=rows_of(features, cascades.keys))
        for cascades in (dataset.cascades, *splits.parts())
    )
    return replace(dataset, cascades=whole), Splits(*parts), encoder


def _without_copies(splits: Splits, dataset: Dataset) -> tuple[Splits, dict[str, int]]:
    """Each event stays in the earliest cascade of the earliest part that has it."""
    whole = splits.train + splits.valid + splits.test
    copies = copies_in(whole, dataset.settings.clock or "none")
    findings = {"copied_events": int(copies.sum())}
    if dataset.settings.split == "random":
        findings["twin_cascades"] = len(whole) - len(np.unique(twin_groups(whole)))
    by_part = np.split(copies, np.cumsum([len(splits.train.users), len(splits.valid.users)]))
    kept = Splits(*(part.where(~copied) for part, copied in zip(splits.parts(), by_part, strict=True)))
    return with_targets(kept, dataset), findings


def _known_since(dataset: Dataset, train: Cascades, edges: np.ndarray) -> np.ndarray:
    """(N,) −∞ for the users of training and of the graph; for others their first time, or else ∞."""
    since = np.full(dataset.n_users, np.inf)
    if dataset.settings.clock == "absolute":
        np.fmin.at(since, dataset.cascades.users, dataset.cascades.known_times)
    since[train.users] = since[edges.ravel()] = -np.inf
    return since
