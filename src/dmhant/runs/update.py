"""Adding events to a trained run's memory."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dmhant.data.cascades import Cascades
from dmhant.data.dataset import UNUSED
from dmhant.data.prepared import PARTS, Prepared
from dmhant.data.read.graphs import read_graph
from dmhant.data.read.raw import RawCascades
from dmhant.data.read.sources import read_cascades
from dmhant.data.splits import Splits
from dmhant.runs.predictor import known_keys
from dmhant.util import progress
from dmhant.util.errors import DataError
from dmhant.util.text import counted

if TYPE_CHECKING:
    from dmhant.runs.run import Run


def extended(run: Run, source: Any, times: Any, edges: Any) -> Prepared:
    """The run's data with further events, which join no split. Those under a known id extend it."""
    data, dataset, name = run.data, run.data.dataset, run.config.model.name
    if not run.model.has_memory:
        raise DataError(
            f"{name} has no memory to add events to. Train it again, or use dmhant-plus or evidence."
        )
    raw = read_cascades(source, dataset.settings, times)
    dataset.check_times(raw.dated)
    graph = (
        None
        if edges is None
        else read_graph(edges, pa.array([*dataset.user_ids, *raw.names.to_pylist()], raw.names.type))
    )
    named = np.array(raw.names.to_pylist() + (graph.names.to_pylist() if graph else []), object)
    user_ids = np.array(sorted({*dataset.user_ids, *named}), object)
    if not run.model.takes_new_users and (graph or len(user_ids) > dataset.n_users):
        unknown = sorted(set(named) - set(dataset.user_ids))
        what = f"{counted(len(unknown), 'new user')}, such as {unknown[0]!r}" if unknown else "new edges"
        raise DataError(
            f"{name} has weights for each user, so it cannot take in {what}. Train it again, or use evidence."
        )
    old, new = np.searchsorted(user_ids, dataset.user_ids), np.searchsorted(user_ids, named)

    def renumbered(cascades: Cascades) -> Cascades:
        return replace(cascades, users=old[cascades.users])

    def with_new_edges(pairs: np.ndarray) -> np.ndarray:
        if graph is None:
            return old[pairs]
        pairs = np.concatenate([old[pairs], new[len(raw.names) :][graph.pairs]], axis=1)
        return np.unique(pairs[:, pairs[0] != pairs[1]], axis=1)

    keys = known_keys(raw, {cascade: key for key, cascade in enumerate(dataset.cascade_ids)})
    fresh = keys < 0
    keys[fresh] = len(dataset.cascades) + np.arange(fresh.sum())
    added = Cascades.packed(np.diff(raw.offsets), new[raw.codes], _times(raw, data.context.clock, fresh))
    merged = _merged(renumbered(dataset.cascades) + replace(added, keys=keys))
    ids = raw.cascade_ids[fresh] if raw.named else np.array([f"added {key}" for key in keys], object)
    grown = replace(
        dataset,
        user_ids=user_ids,
        cascade_ids=np.concatenate([dataset.cascade_ids, ids]),
        cascades=merged,
        edges=with_new_edges(dataset.edges),
        parts=np.concatenate([dataset.parts, np.full(fresh.sum(), UNUSED, np.int8)]),
    )
    events = len(merged.users) - len(dataset.cascades.users)
    for note in (*raw.notes, *(graph.notes if graph else ())):
        progress.note(note)
    progress.note(
        f"Added {counted(events, 'event')}, {counted(int(fresh.sum()), 'cascade')} and "
        f"{counted(len(user_ids) - dataset.n_users, 'user')}; "
        f"{len(raw.codes) - events:,} of the events were known."
    )
    context = data.context
    return Prepared(
        grown,
        Splits(*(renumbered(getattr(data.splits, part)) for part in PARTS)),
        replace(
            context,
            n_users=len(user_ids),
            edges=with_new_edges(context.edges),
            cascades=renumbered(context.cascades),
        ),
    )


def _times(raw: RawCascades, clock: str, fresh: np.ndarray) -> np.ndarray:
    """The new events' times on the run's clock. Only the root of a new cascade may lack one."""
    if clock == "none":
        return np.full(len(raw.times), np.nan)
    times, roots = raw.times.copy(), raw.offsets[:-1][fresh]
    lacking = np.isnan(times)
    lacking[roots] = False
    if lacking.any():
        cascade = raw.cascade_ids[np.searchsorted(raw.offsets, lacking.argmax(), side="right") - 1]
        raise DataError(
            f"The run's data has times, so new events need them too; cascade {cascade!r} lacks one."
        )
    if clock == "relative":
        starts = np.zeros(len(raw))
        starts[fresh] = np.nan_to_num(times[roots])
        times = np.nan_to_num(times - np.repeat(starts, np.diff(raw.offsets)))
    return times


def _merged(cascades: Cascades) -> Cascades:
    """Join the cascades that share a key, in order of time, keeping each user's first event."""
    keys = cascades.keys[cascades.owner]
    order = np.lexsort((np.nan_to_num(cascades.times, nan=-np.inf), keys))
    _, first = np.unique(np.stack([keys[order], cascades.users[order]]), axis=1, return_index=True)
    kept = order[np.sort(first)]
    lengths = np.bincount(keys[kept])
    return Cascades.packed(lengths, cascades.users[kept], cascades.times[kept])
