"""What a forecast knows of a cascade at a moment, as named numbers. None reads anything later."""

from typing import NamedTuple

import numpy as np

from dmhant.data.content import TERMS, WEIGHTS
from dmhant.data.memory import Memory
from dmhant.evidence.activity import timeline_times
from dmhant.evidence.content import Items
from dmhant.evidence.extractor import FeatureExtractor, degrees_of
from dmhant.evidence.features import LEADING_TERMS
from dmhant.evidence.rhythm import hours_of_week
from dmhant.evidence.scale import TimeScale
from dmhant.forecast.moments import Moments
from dmhant.forecast.track_records import track_records, turns

SHARES_OF_AGE, LOOKBACKS = np.array([1 / 2, 1 / 4, 1 / 10, 1 / 30]), np.array([0.3, 3, 30, 300])
EVENTS_BACK, BUSTLE_EVENTS, LATEST_MEMBERS, COMPONENTS = (
    np.array([1, 2, 4, 8, 32]),
    np.array([32, 512]),
    5,
    12,
)


class Signals(NamedTuple):
    names: list[str]
    values: np.ndarray  # (R, names) float32


def _joined(columns: dict[str, np.ndarray]) -> Signals:
    tables = [table.reshape(len(table), -1) for table in columns.values()]
    names = [
        f"{name} {k}" for name, table in zip(columns, tables, strict=True) for k in range(table.shape[1])
    ]
    return Signals(names, np.nan_to_num(np.hstack(tables, dtype=np.float32)))


def _timing(moments: Moments, scale: TimeScale) -> dict[str, np.ndarray]:
    def log_span(span: np.ndarray) -> np.ndarray:
        return np.log(span / scale.unit + 0.01)

    times, roots = moments.source.known_times, moments.roots[:, None]
    now, seen = moments.now[:, None], moments.seen[:, None]
    back = np.hstack(
        [moments.ages[:, None] * SHARES_OF_AGE, np.broadcast_to(scale.unit * LOOKBACKS, (len(now), 4))]
    )
    turn = 2 * np.pi * hours_of_week(now, scale.day) / [24, 12, 168, 84]
    return {
        "size": np.log(seen),
        "alone": seen == 1,
        "age": log_span(moments.ages),
        "silence": log_span(now - times[roots + np.maximum(seen - EVENTS_BACK, 0)]),
        "first wait": log_span(np.where(seen > 1, times[roots + (seen > 1)], now) - times[roots]),
        "recent joiners": np.log1p(seen - np.maximum(moments.count_until(now - back), 1)),
        "clock": np.hstack([np.sin(turn), np.cos(turn)]),
    }


def timing_signals(moments: Moments, scale: TimeScale) -> Signals:
    """Those that need only the cascade's own times."""
    return _joined(_timing(moments, scale))


def signals_of(
    moments: Moments, memory: Memory, extractor: FeatureExtractor, spans: tuple[float, ...]
) -> Signals:
    """`spans` are those over which past growth is measured."""
    cascades, records, roots = moments.source, memory.derived(track_records, spans), moments.roots

    def settled(times: np.ndarray, owner: np.ndarray) -> np.ndarray:
        """Before which times an outcome of each span must have begun, to be in the record by now."""
        return turns(cascades, memory, np.minimum(times, memory.end), owner)[:, None] - records.spans

    def member_means(values: np.ndarray) -> np.ndarray:
        sums, stop = np.pad(values.cumsum(axis=0), ((1, 0), (0, 0))), roots + moments.seen
        starts = roots + 1, np.maximum(stop - LATEST_MEMBERS, roots + 1)
        return np.hstack([(sums[stop] - sums[start]) / (stop - start + 1)[:, None] for start in starts])

    times = settled(moments.now, moments.index)
    usual = records.everyone.before(np.zeros(len(moments)), times)[:, :-1]
    degrees = np.log1p(memory.derived(degrees_of)[cascades.users] * (cascades.users >= 0))
    degrees *= not extractor.context.graph_from_cascades
    members = records.members.before(cascades.users, settled(cascades.known_times, cascades.owner))
    columns = _timing(moments, extractor.scale) | {
        "usual growth": usual,
        "root's growth": records.roots.before(cascades.users[roots], times, usual),
        "root as a member": np.column_stack([members[roots], degrees[roots]]),
        "members": member_means(np.column_stack([members, degrees])),
    }
    if memory.clock == "absolute":
        timeline = memory.derived(timeline_times)
        latest = np.maximum(np.searchsorted(timeline, moments.now, "right")[:, None] - 1, 0)
        taken = timeline[latest] - timeline[np.maximum(latest - BUSTLE_EVENTS, 0)]
        columns["bustle"] = np.log1p(taken / extractor.scale.unit)
    items = Items.of(cascades, extractor.projection)
    if TERMS in memory.cascades.item_features and not extractor.projection:
        width = (0, 0), (0, max(LEADING_TERMS - items.terms.shape[1], 0))
        terms = np.pad(items.terms, width, constant_values=-1)[moments.index, :LEADING_TERMS]
        weights = np.pad(cascades.item_features.get(WEIGHTS, items.weights), width)[
            moments.index, :LEADING_TERMS
        ]
        past = records.terms.before(terms, times[:, None].repeat(LEADING_TERMS, 1), usual[:, None])
        weighed = (past * np.nan_to_num(weights)[..., None] ** 2).sum(1)
        columns["terms"] = np.column_stack([weighed, past[..., :-1].sum(1), np.log1p((terms >= 0).sum(1))])
    elif extractor.projection:
        width = extractor.projection.components.shape[1]
        vectors = items.vectors if items.vectors.size else np.zeros((len(cascades), width))
        columns["embedding"] = vectors[moments.index, max(width - COMPONENTS, 0) : width]
    return _joined(columns)
