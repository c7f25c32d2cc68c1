"""The tables of features as the kernels read them: each parameter is an array with a column per feature.

A kernel works out all features of one table at once, as the elements of one SIMD vector.
"""

from collections.abc import Callable, Sequence
from math import inf, log
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from dmhant.evidence.features import (
    ANY,
    CLOSEST,
    COLUMN,
    CONTENT,
    DEGREES,
    FEATURES,
    FRIENDS,
    OWN,
    REPLIES,
    RHYTHM,
    SHARED,
    Match,
    Own,
    Reach,
    Tie,
)
from dmhant.ops.kernels.jit import inlined
from dmhant.ops.kernels.simd import load

N_FEATURES, N_SHARED, N_OWN, N_FRIENDS, N_DEGREES, N_CONTENT, N_REPLIES = map(
    len, (FEATURES, SHARED, OWN, FRIENDS, DEGREES, CONTENT, REPLIES)
)
OWN_START, FRIENDS_START, DEGREES_START, CONTENT_START, CLOSEST_START, RHYTHM_START, REPLIES_START = (
    COLUMN[table[0].name] for table in (OWN, FRIENDS, DEGREES, CONTENT, (CLOSEST,), RHYTHM, REPLIES)
)
SHUT = 1e12  # The rate of a side that is shut.


def _width(table: Sequence[Any]) -> int:
    """Columns are padded with zeros to a size that suits the processor."""
    return -(-len(table) // 16) * 16


SHARED_WIDTH, OWN_WIDTH, FRIENDS_WIDTH, REPLIES_WIDTH = map(_width, (SHARED, OWN, FRIENDS, REPLIES))


@inlined
def shared_vector(array: Any, row: int = 0) -> Any:
    return load(array, row * SHARED_WIDTH, SHARED_WIDTH, SHARED_WIDTH)


@inlined
def own_vector(array: Any, row: int = 0) -> Any:
    return load(array, row * OWN_WIDTH, OWN_WIDTH, OWN_WIDTH)


@inlined
def friends_vector(array: Any, row: int = 0) -> Any:
    return load(array, row * FRIENDS_WIDTH, FRIENDS_WIDTH, FRIENDS_WIDTH)


def _column(table: Sequence[Any], value: Callable[[Any], float]) -> np.ndarray:
    return np.pad(
        np.array([value(feature) for feature in table], np.float32), (0, _width(table) - len(table))
    )


class Falls(NamedTuple):
    """A `Reach` for each column: a difference x weighs 2^min(x · below, x · above)."""

    below: np.ndarray
    above: np.ndarray


def _falls(table: Sequence[Any], reach: Callable[[Any], Reach]) -> Falls:
    def rate(span: float) -> float:
        return 1 / (span * log(2)) if span else SHUT

    return Falls(
        _column(table, lambda feature: rate(reach(feature).before)),
        _column(table, lambda feature: -rate(reach(feature).after)),
    )


def _axes(table: Sequence[Any], *names: str) -> dict[str, Any]:
    """1 in the columns that are weighed along each of these axes, and their `falls`. None may use two."""

    def reach(feature: Any) -> Reach:
        (only,) = [getattr(feature, name) for name in names if getattr(feature, name) != ANY] or [ANY]
        return only

    marks = {name: _column([getattr(feature, name) != ANY for feature in table], float) for name in names}
    return marks | {"falls": _falls(table, reach)}


def _decay_rate(feature: Any) -> float:
    return -log(feature.decay) if feature.decay else 100.0


def _only_counts(feature: Own, moment: Reach) -> bool:
    return feature == Own(feature.name, feature.group, moment=moment)


class SharedColumns(NamedTuple):
    decay_rate: np.ndarray
    cubed: np.ndarray
    per_member: np.ndarray
    falls: Falls
    place: np.ndarray
    lag: np.ndarray
    moment: np.ndarray
    # 1 in the columns that use this match:
    rare: np.ndarray
    rarer: np.ndarray
    each: np.ndarray
    root: np.ndarray
    same_root: np.ndarray
    near: np.ndarray
    in_order: np.ndarray
    in_step: np.ndarray


class OwnColumns(NamedTuple):
    falls: Falls
    moment: np.ndarray
    age: np.ndarray
    log_age: np.ndarray
    log_place: np.ndarray
    from_root: np.ndarray
    counts_all: np.ndarray  # Plain counts stay exact however few events are read.
    counts_earlier: np.ndarray


class FriendsColumns(NamedTuple):
    decay_rate: np.ndarray
    time_rate: np.ndarray
    gain: np.ndarray
    # 1 in the columns that use this tie:
    follows: np.ndarray
    followed: np.ndarray
    friend: np.ndarray
    root_friend: np.ndarray
    mutual: np.ndarray


class RepliesColumns(NamedTuple):
    decay_rate: np.ndarray
    time_rate: np.ndarray
    root_only: np.ndarray
    by_direction: np.ndarray  # (2, width): 1 where replies count that the candidate received, and gave


SHARED_COLUMNS = SharedColumns(
    decay_rate=_column(SHARED, _decay_rate),
    cubed=_column(SHARED, lambda feature: feature.cubed),
    per_member=_column(SHARED, lambda feature: feature.per_member),
    **_axes(SHARED, "place", "lag", "moment"),
    **dict[str, Any](
        (match.name.lower(), _column([f.match is match for f in SHARED], float)) for match in Match
    ),
)
OWN_COLUMNS = OwnColumns(
    **_axes(OWN, "moment", "age", "log_age", "log_place", "from_root"),
    counts_all=_column(OWN, lambda feature: _only_counts(feature, ANY)),
    counts_earlier=_column(OWN, lambda feature: _only_counts(feature, Reach(inf, 0))),
)
FRIENDS_COLUMNS = FriendsColumns(
    decay_rate=_column(FRIENDS, _decay_rate),
    time_rate=_column(FRIENDS, lambda feature: 1 / feature.lifetime),
    gain=_column(FRIENDS, lambda feature: feature.gain),
    **{tie.name.lower(): _column([f.tie is tie for f in FRIENDS], float) for tie in Tie},
)
REPLIES_COLUMNS = RepliesColumns(
    decay_rate=_column(REPLIES, _decay_rate),
    time_rate=_column(REPLIES, lambda feature: 1 / feature.lifetime),
    root_only=_column(REPLIES, lambda feature: feature.root_only),
    by_direction=np.stack([_column(REPLIES, attrgetter(way)) for way in ("received", "given")]),
)
# Each `Content` feature's place among the `Own` columns, which stand twice: for the cosine, and for its cube
CONTENT_PLACES = np.array([COLUMN[f.weighed_as] - OWN_START + f.cubed * OWN_WIDTH for f in CONTENT])
