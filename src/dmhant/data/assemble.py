"""From cascades and a graph, as read, to a data set: number the users, settle the clock and the split."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmhant.data.cascades import Cascades, spans
from dmhant.data.clock import on_clock
from dmhant.data.content import EMBEDDING
from dmhant.data.dataset import TEST, UNUSED, Dataset
from dmhant.data.interactions import on_absolute_clock, renumbered
from dmhant.data.read.arrays import distinct, sorted_names
from dmhant.data.read.attributes import read_user_features
from dmhant.data.read.graphs import EdgeList
from dmhant.data.read.raw import RawCascades
from dmhant.data.settings import Clock, DataSettings, SplitKind
from dmhant.util.errors import DataError
from dmhant.util.text import counted


class Reading(NamedTuple):
    """Data as read. Cascades that are too short, or longer than `longest`, will take no part in a split."""

    name: str
    raw: RawCascades
    graph: EdgeList | None
    settings: DataSettings
    longest: int | None = None
    user_features: Any = None  # A file or a DataFrame


def assemble(reading: Reading) -> Dataset:
    name, raw, graph, settings, longest, user_table = reading
    if raw.untimed and settings.clock != "none":
        raise DataError(
            f"{raw.untimed}: the time is missing, and only a cascade's root may lack one. Fill it in, remove "
            "the event, or set data.clock=none to take such cascades in the order listed."
        )
    names, numbers, edges, edge_counts = _join(name, raw, graph, settings.users == "all")
    codes = raw.codes if len(names) == len(raw.names) else numbers[raw.codes]
    cascades = Cascades.packed(np.diff(raw.offsets), codes, raw.times)
    timed, clock = raw.clock != "none", settings.clock or raw.clock
    if not timed and clock != "none":
        raise DataError(
            f"data.clock is {clock!r}, but the data has no times that can be used. Leave data.clock out, or "
            "name the time column in data.columns.time."
        )
    split = _split(settings.split, clock, timed, given=bool((raw.parts == TEST).any()))

    if split == "time" and settings.min_length > 2:
        raise DataError(
            "data.min_length goes by a cascade's final size, which under the time split lies in the future. "
            "Leave it out, or use data.split=start."
        )

    order = cascades.canonical_order()  # By recorded times, before any is filled in or discarded
    lengths = cascades.lengths[order]
    events = spans(raw.offsets[order], lengths)
    cascades = Cascades.packed(lengths, codes[events], raw.times[events])
    cascades, origins = on_clock(cascades, clock)
    if raw.embedding is not None:
        cascades = replace(cascades, item_features={EMBEDDING: raw.embedding[order]})
    user_ids = names.to_numpy(zero_copy_only=False)
    features, notes = ({}, ()) if user_table is None else read_user_features(user_table, user_ids, settings)

    single, overlong = lengths == 1, lengths > (longest or np.inf)
    short = ~single & (lengths < settings.min_length)
    beyond = np.maximum(lengths[~overlong] - (settings.max_length or np.inf), 0)
    counts = {
        **raw.counts,
        **edge_counts,
        "one_user_cascades": int(single.sum()),
        "short_cascades": int(short.sum()),
        "overlong_cascades": int(overlong.sum()),
        "cut_cascades": int(np.count_nonzero(beyond)),
        "cut_events": int(beyond.sum()),
    }
    return Dataset(
        name,
        user_ids,
        raw.cascade_ids[order] if raw.named else "#" + raw.cascade_ids[order],  # Never taken for a given id
        cascades,
        edges,
        np.where(single | short | overlong, UNUSED, raw.parts[order]).astype(np.int8),
        settings.model_copy(update={"clock": clock, "split": split}),
        counts,
        (*raw.notes, *(graph.notes if graph else ()), *notes, *_notes(counts, settings, longest)),
        raw.dated,
        origins,
        features,
        on_absolute_clock(renumbered(raw.interactions, numbers, np.argsort(order)), clock == "absolute"),
        None if raw.texts is None else raw.texts[order],
    )


def _join(
    name: str, raw: RawCascades, graph: EdgeList | None, keep_all: bool
) -> tuple[pa.Array, np.ndarray, np.ndarray, dict[str, int]]:
    """The candidates, the numbers of `raw.names`, the edges between candidates, and counts of the edges."""
    names, numbers = raw.names, np.arange(len(raw.names))
    graph = graph or EdgeList(names[:0], np.zeros((2, 0), np.int64), 0)
    places = np.asarray(
        pc.index_in(graph.names, names if len(graph.names) else names[:0]).fill_null(-1), np.int64
    )
    outside = places < 0
    if len(outside) and outside.all():
        raise DataError(
            f"The graph shares no ids with the cascades of {name}: it has {graph.names[:3].to_pylist()}, "
            f"they have {names[:3].to_pylist()}. Use the same ids in both, or set data.edges=none."
        )
    if keep_all and outside.any():
        names, merged = sorted_names(pa.concat_arrays([names, graph.names]))
        numbers, places = merged[numbers], merged[len(raw.names) :].astype(np.int64)
    loops = graph.pairs[0] == graph.pairs[1]
    unknown = outside[graph.pairs].any(axis=0) & ~loops
    follower, followed = places[graph.pairs[:, ~loops if keep_all else ~(loops | unknown)]]
    keys = distinct(follower * len(names) + followed)
    counts = {
        "edges": graph.listed,
        "ignored_edges": graph.ignored,
        "graph_only_users": int(outside.sum()),
        "self_loops": int(loops.sum()),
        "repeated_edges": len(follower) - len(keys),
        "edges_to_unknown_users": int(unknown.sum()),
    }
    return names, numbers, np.stack(np.divmod(keys, len(names))), counts


def _split(asked: SplitKind | None, clock: Clock, timed: bool, given: bool) -> SplitKind:
    lacks = {
        "given": "" if given else "split files with test cascades, and this data has none",
        "time": "" if clock == "absolute" else f"an absolute clock, and this data's is {clock!r}",
        "start": "" if timed else "times, and this data has none",
    }
    if asked and lacks.get(asked):
        raise DataError(f"data.split={asked} needs {lacks[asked]}. Use data.split=random.")
    return asked or ("given" if given else "time" if clock == "absolute" else "random")


def _notes(counts: dict[str, int], settings: DataSettings, longest: int | None) -> list[str]:
    outsiders = f"{counted(counts['graph_only_users'], 'user')} in no cascade"
    beyond = counted(counts["cut_events"], "event")
    sentences = {
        "one_user_cascades": ("cascade", "Found {} of one user, with nothing to predict."),
        "short_cascades": (
            "cascade",
            f"Left out {{}} of fewer than {settings.min_length} users (data.min_length).",
        ),
        "overlong_cascades": (
            "cascade",
            f"Left out {{}} of more than {longest} users, as the literature does.",
        ),
        "cut_cascades": (
            "cascade",
            f"Cut {{}} at {settings.max_length} users (data.max_length), leaving out {beyond}.",
        ),
        "self_loops": ("self-loop", "Dropped {}."),
        "repeated_edges": ("repeated edge", "Dropped {}."),
        "edges_to_unknown_users": (
            "edge",
            f"Kept {{}} with {outsiders}, who can be ranked (data.users=all)."
            if settings.users == "all"
            else f"Dropped {{}} with {outsiders} (data.users=cascades).",
        ),
    }
    return [
        text.format(counted(counts[key], thing)) for key, (thing, text) in sentences.items() if counts[key]
    ]
