"""The kinds of evidence, as three tables. docs/dmhant-plus.md explains them.

Times are in units of the training data's median gap between consecutive events of a cascade. A reach
`(before, after)` weighs a difference x by exp(x / before) below 0 and exp(−x / after) above: 0 shuts a
side, and `FAR` leaves it open.
"""

from enum import IntEnum
from math import inf
from typing import NamedTuple

import numpy as np

FAR = inf
Reach = tuple[float, float]
ANY: Reach = (FAR, FAR)


class Match(IntEnum):
    """What it counts that prefix user u_j is in a remembered cascade; `rare` is 1/√(u_j's cascades + 1)."""

    RARE = 0
    RARER = 1  # rare²
    EACH = 2  # 1
    ROOT = 3  # rare, if u_j is the root
    SAME_ROOT = 4  # 1, if u_j is the root of both
    NEAR = 5  # rare, decayed by the difference between u_j's two times
    IN_ORDER = 6  # rare, if u_j comes there within three places after the previous match
    IN_STEP = 7  # 1, if the time since the previous match is the same in both


class Shared(NamedTuple):
    """Σ over the cascades m that hold v of similarity(m)^power / |m|^spread, weighed by where v stands in m.

    similarity(m) = Σ_j decay^(i−j) · match(u_j, m). The anchor is the latest prefix user who is in m.
    """

    group: str
    match: Match
    decay: float
    power: int = 1
    spread: int = 1
    place: Reach = ANY  # v's place less the anchor's
    lag: Reach = (
        ANY  # v's delay after the anchor, less the time that has passed since the anchor joined the prefix
    )
    moment: Reach = ANY  # v's time less now


class Own(NamedTuple):
    """Σ over v's remembered events, each weighed by how like the present it is."""

    group: str
    moment: Reach = ANY  # the event's time less now
    age: Reach = ANY  # its cascade's age then, less the prefix's
    log_age: Reach = ANY
    log_place: Reach = ANY  # log(1 + its place) less that of the next place
    rooted: bool = False  # Only events as a root


class Tie(IntEnum):
    """How much it counts that v is tied to prefix user u_j; `scarce` is 1/log(u_j's friends + 2)."""

    FOLLOWS = 0  # scarce, if v follows u_j
    FOLLOWED = 1  # scarce, if u_j follows v
    FRIEND = 2  # 1 / u_j's friends, if either follows the other
    ROOT_FRIEND = 3  # 1, if u_j is the root and a friend
    MUTUAL = 4  # scarce · Σ over common friends f who are no hubs of 1 / f's friends
    NONE = 5


class Friends(NamedTuple):
    """Σ_j decay^(i−j) · exp(−(t_i − t_j) / memory) · tie(u_j, v), times `scale`."""

    group: str
    tie: Tie
    decay: float = 1.0
    memory: float = FAR
    scale: float = 10.0


SHARED = (
    Shared("shared", Match.RARE, 0.97),  # Training draws candidates by these two.
    Shared("shared", Match.RARE, 0.7, power=3),
    Shared("shared", Match.RARE, 0.0),
    Shared("shared", Match.RARE, 0.7),
    Shared("shared", Match.RARE, 0.97, power=3),
    Shared("shared", Match.RARER, 0.9),
    Shared("shared", Match.EACH, 1.0, power=3, spread=0),
    Shared("shared", Match.EACH, 0.85, power=3),
    Shared("shared", Match.ROOT, 1.0),
    Shared("shared", Match.SAME_ROOT, 1.0, spread=0),
    Shared("shared", Match.NEAR, 0.9),
    Shared("shared", Match.IN_ORDER, 0.9),
    Shared("shared", Match.IN_STEP, 0.95, spread=0),
    Shared("order", Match.RARER, 0.0, spread=0, place=(0, 0.7)),
    Shared("order", Match.RARER, 0.0, spread=0, place=(0, 4)),
    Shared("order", Match.RARER, 0.0, spread=0, place=(4, 0)),
    Shared("order", Match.RARER, 0.8, spread=0, place=(0, 4)),
    Shared("order", Match.RARER, 0.8, spread=0, place=(4, 0)),
    Shared("order", Match.RARE, 0.9, power=3, spread=0, place=(0, 1.5)),
    Shared("order", Match.RARE, 0.9, power=3, spread=0, place=(0, 12)),
    Shared("order", Match.RARE, 0.9, power=3, spread=0, place=(8, 0)),
    Shared("order", Match.IN_ORDER, 0.7, spread=0, place=(0, 2)),
    Shared("order", Match.RARER, 0.5, spread=0, lag=(0.02, 0.5)),
    Shared("order", Match.RARER, 0.9, spread=0, lag=(0.2, 3)),
    Shared("order", Match.RARE, 0.97, spread=0, lag=(5, 20)),
    Shared("order", Match.RARE, 0.95, power=3, spread=0, lag=(0.01, 3)),
    Shared("order", Match.RARE, 0.95, power=3, spread=0, lag=(0, FAR)),
    Shared("order", Match.IN_STEP, 1.0, spread=0, lag=(0.001, 1)),
    Shared("order", Match.IN_STEP, 1.0, spread=0, lag=(0.001, 10)),
    Shared("activity", Match.RARE, 0.9, moment=(1, 0)),
    Shared("activity", Match.RARE, 0.9, moment=(15, 0)),
    Shared("activity", Match.RARE, 0.9, power=3, moment=(200, 0)),
)

OWN = (
    Own("standing"),
    Own("standing", rooted=True),
    Own("standing", log_place=(0.4, 0.4)),
    Own("standing", log_place=(0, FAR)),
    Own("activity", moment=(FAR, 0)),
    *(Own("activity", moment=(reach, 0)) for reach in (0.05, 0.5, 3, 15, 80, 600)),
    Own("age", age=(0, FAR)),
    Own("age", age=(0, 3)),
    Own("age", age=(0, 30)),
    Own("age", log_age=(0.15, 0.3)),
    Own("age", log_age=(1, 1)),
)

FRIENDS = (
    Friends("friends", Tie.FRIEND, scale=300),  # Training draws candidates by this one.
    *(Friends("friends", tie, decay) for tie in (Tie.FOLLOWS, Tie.FOLLOWED) for decay in (0.0, 0.7, 1.0)),
    Friends("friends", Tie.FRIEND, 0.85, scale=300),
    Friends("friends", Tie.FRIEND, memory=3, scale=300),
    Friends("friends", Tie.ROOT_FRIEND),
    *(Friends("friends", Tie.MUTUAL, decay, scale=300) for decay in (0.0, 0.6, 0.85, 1.0)),
    Friends("standing", Tie.NONE),  # The walk puts v's two degrees here.
    Friends("standing", Tie.NONE),
)

KINDS: tuple[Shared | Own | Friends, ...] = (*SHARED, *OWN, *FRIENDS)
HUB = 1000  # A common friend with more friends than this says nothing.
SHUT = 1e12  # The rate of a side that is shut.


def _rates(*reaches: tuple[Reach, ...]) -> list[list[float]]:
    """For each axis, a row of rates below 0 and a row above."""
    return [
        [1 / reach[side] if reach[side] else SHUT for reach in axis] for axis in reaches for side in (0, 1)
    ]


def _decay_rate(decay: float) -> float:
    return -np.log(decay) if decay else 100.0


class Tables(NamedTuple):
    """The three tables as arrays with a column per kind."""

    matches: np.ndarray  # (matches, kinds), one-hot
    shared: np.ndarray  # Rows: the decay rate, cubed?, spread?, then the rates of place, lag and moment
    own: np.ndarray  # Rows: the rates of moment, age, log age and log place, then rooted?
    ties: np.ndarray  # (ties, kinds), one-hot
    friends: np.ndarray  # Rows: the decay rate per step, the same per unit of time, the scale


def tables() -> Tables:
    _, match, decay, power, spread, *shared_reaches = zip(*SHARED, strict=True)
    _, *own_reaches, rooted = zip(*OWN, strict=True)
    _, tie, tie_decay, memory, scale = zip(*FRIENDS, strict=True)
    rows = (
        np.equal.outer(list(Match), match),
        [list(map(_decay_rate, decay)), np.equal(power, 3), spread, *_rates(*shared_reaches)],
        [*_rates(*own_reaches), rooted],
        np.equal.outer(list(Tie), tie),
        [list(map(_decay_rate, tie_decay)), np.reciprocal(np.array(memory, float)), scale],
    )
    return Tables(*(np.array(table, np.float32) for table in rows))
