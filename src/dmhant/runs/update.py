"""Adding events to what a trained run remembers."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dmhant.data.cascades import Cascades
from dmhant.data.dataset import UNUSED, distinct_edges
from dmhant.data.features import joined
from dmhant.data.interactions import interactions_of, joined_interactions, on_absolute_clock
from dmhant.data.prepared import Prepared
from dmhant.data.read.graphs import read_graph
from dmhant.runs.further import Directory, merged
from dmhant.util import progress
from dmhant.util.errors import DataError
from dmhant.util.text import counted


def extended(data: Prepared, source: Any, times: Any, edges: Any, items: Any) -> Prepared:
    """The data with further events, which join no split. Those under a known id extend that cascade.

    A known cascade keeps its content: the first of its further rows is seldom the root's.
    """
    dataset, directory = data.dataset, Directory(data)
    raw = directory.read(source, times, items)
    further, new_users, origins, interactions = directory.placed(raw)
    is_new, notes, added_edges = further.keys < 0, raw.notes, data.added_edges
    # A root may lack a time if it opens its cascade, here or among the stored events.
    stored_roots = dataset.cascades.users[dataset.cascades.offsets[:-1][further.keys]]
    opens = is_new | (further.users[further.offsets[:-1]] == stored_roots)
    untimed = np.isnan(further.times) & ~(opens[further.owner] & (further.position == 0))
    if dataset.settings.clock != "none" and untimed.any():
        raise DataError(
            f"{raw.where(int(untimed.argmax()))}: the time is missing. The run's data has times, so new "
            "events need them too; only a cascade's root may lack one."
        )
    if edges is not None:
        graph = read_graph(edges, pa.array([*dataset.user_ids, *new_users], raw.names.type), dataset.settings)
        pairs = directory.numbered(graph.names.to_pylist(), new_users)[graph.pairs]
        notes, added_edges = (
            (*notes, *graph.notes),
            distinct_edges(np.concatenate([added_edges, pairs], axis=1)),
        )

    cascades = merged(dataset.cascades, further, further.keys)
    cascades = replace(cascades, keys=np.arange(len(cascades)))
    new_keys = cascades.keys[len(dataset.cascades) :]
    new_ids = raw.cascade_ids[is_new] if raw.named else [f"added {key}" for key in new_keys]
    keys = further.keys.copy()
    keys[is_new] = new_keys
    texts = np.full(len(raw), "", object) if raw.texts is None else raw.texts
    grown = replace(
        dataset,
        user_ids=np.concatenate([dataset.user_ids, np.array(new_users, object)]),
        cascade_ids=np.concatenate([dataset.cascade_ids, np.array(new_ids, object)]),
        cascades=cascades,
        edges=distinct_edges(np.concatenate([dataset.edges, added_edges], axis=1)),
        parts=np.concatenate([dataset.parts, np.full(len(new_keys), UNUSED, np.int8)]),
        origins=np.concatenate([dataset.origins, origins[is_new]]),
        user_features=joined(dataset.user_features, dataset.n_users, {}, len(new_users)),
        texts=None if dataset.texts is None else np.concatenate([dataset.texts, texts[is_new]]),
    )
    n_added = len(cascades.users) - len(dataset.cascades.users)
    for note in notes:
        progress.note(note)
    progress.note(
        f"Added {counted(n_added, 'event')}, {counted(len(new_keys), 'cascade')} and "
        f"{counted(len(new_users), 'user')}; {len(further.users) - n_added:,} of the events were known."
    )
    interactions["key"] = keys[interactions["key"]]
    interactions = joined_interactions(interactions, _repeats(replace(further, keys=keys), dataset.cascades))
    interactions = on_absolute_clock(interactions, dataset.settings.clock == "absolute")
    added_interactions = joined_interactions(data.added_interactions, interactions)
    return replace(data, dataset=grown, added_edges=added_edges, added_interactions=added_interactions)


def _repeats(further: Cascades, stored: Cascades) -> np.ndarray:
    """Where a user is in the stored cascade and in its further events, the later of the two."""
    ours, theirs = (cascades.keys[cascades.owner] << 32 | cascades.users for cascades in (further, stored))
    _, new, old = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
    apart = np.abs(further.times[new] - stored.times[old]) > 0
    keys, users = np.divmod(ours[new][apart], 2**32)
    return interactions_of(
        keys, users, np.full(len(keys), -1), np.fmax(further.times[new], stored.times[old])[apart]
    )
