"""The features of a candidate v, given a prefix u_1 … u_i. docs/dmhant-plus.md explains them.

A feature is one named entry in one of the tables below. Stored runs know features by name, and give a new
one zero weight, so an entry may be added anywhere; its meaning must never change under the same name.

`Shared` and `Own` features set one `Reach` at most.
Times are in units of the training data's median gap between consecutive events of a cascade.
"""

from enum import Enum, auto
from math import inf
from typing import Any, NamedTuple


class Reach(NamedTuple):
    """Weighs a difference x by exp(x / before) below 0 and exp(−x / after) above; 0 shuts a side."""

    before: float
    after: float


ANY = Reach(inf, inf)


class Match(Enum):
    """What it counts that prefix user u_j is in a remembered cascade; `rare` is 1/√(u_j's cascades + 1)."""

    RARE = auto()
    RARER = auto()  # rare²
    EACH = auto()  # 1
    ROOT = auto()  # rare, if u_j is the root
    SAME_ROOT = auto()  # 1, if u_j is the root of both
    NEAR = auto()  # rare, decayed by the difference between u_j's two times
    IN_ORDER = auto()  # rare, if u_j comes there within three places after the previous match
    IN_STEP = auto()  # 1, if the time since the previous match is the same in both


class Shared(NamedTuple):
    """Σ over the cascades m that hold v of similarity(m), weighed by where v stands in m.

    similarity(m) = Σ_j decay^(i−j) · match(u_j, m). The anchor is the latest prefix user who is in m.
    """

    name: str
    group: str
    match: Match
    decay: float
    cubed: bool = False  # The similarity is cubed,
    per_member: bool = True  # and divided by the length of m.
    place: Reach = ANY  # v's place less the anchor's
    lag: Reach = ANY  # v's delay after the anchor, less the time since the anchor joined the prefix
    moment: Reach = ANY  # v's time less now


class Own(NamedTuple):
    """Σ over v's remembered events, each weighed by how like the present it is."""

    name: str
    group: str
    moment: Reach = ANY  # The event's time less now
    age: Reach = ANY  # Its cascade's age then, less the prefix's
    log_age: Reach = ANY
    log_place: Reach = ANY  # log(1 + its place) less that of the next place
    from_root: Reach = ANY  # log(1 + its place)


class Tie(Enum):
    """How much it counts that v is tied to prefix user u_j; `scarce` is 1/log(u_j's friends + 2)."""

    FOLLOWS = auto()  # scarce, if v follows u_j
    FOLLOWED = auto()  # scarce, if u_j follows v
    FRIEND = auto()  # 1 / u_j's friends, if either follows the other
    ROOT_FRIEND = auto()  # 1, if u_j is the root and a friend
    MUTUAL = auto()  # scarce · Σ over common friends f who are no hubs of 1 / f's friends


class Friends(NamedTuple):
    """gain · Σ_j decay^(i−j) · exp(−(t_i − t_j) / lifetime) · tie(u_j, v)."""

    name: str
    group: str
    tie: Tie
    decay: float = 1.0
    lifetime: float = inf
    gain: float = 10.0


class Degree(NamedTuple):
    """v's edges in one direction."""

    name: str
    group: str
    incoming: bool


class Content(NamedTuple):
    """log((Σ w · likeness + prior) / (Σ w + prior)) over v's remembered events, with an `Own` feature's w.

    An event's likeness is the cosine of its item and the prefix's, over its mean among all visible items.
    """

    name: str
    group: str
    weighed_as: str
    cubed: bool = False  # The cosine is cubed first.


class Closest(NamedTuple):
    """The largest cosine of the prefix's item and one of v's."""

    name: str
    group: str


class Terms(NamedTuple):
    """For each of the item's LEADING_TERMS, v has c events in items with that term, and n in all.

    If a share p of the visible items have it, its lift is log((c + 1) / (n·p + 1)). `how` is their `sum`, the
    `best` and the `worst`; `weighed` sums log((c / p + TERM_PRIOR) / (n + TERM_PRIOR)) by TF-IDF weight.
    """

    name: str
    group: str
    how: str


class Rhythm(NamedTuple):
    """log of v's share of past events near an hour of the day, or on a weekday, over everyone's share.

    An event fades by 1 / `events` with each later one of v's. RHYTHM_PRIOR events like everyone's are added.
    """

    name: str
    group: str
    events: int
    hours_ahead: int = 0
    weekly: bool = False


class Lately(NamedTuple):
    """10⁴ / (0.003 + the time since v's `back`-th latest event), or 10 × v's events since the root's time."""

    name: str
    group: str
    back: int = 1
    since_root: bool = False


class Replies(NamedTuple):
    """Σ_j decay^(i−j) · Σ over past replies between v and u_j of exp(−their age / lifetime).

    The root and the REPLY_WINDOW latest users are read.
    """

    name: str
    group: str
    given: bool = True  # Whether those count in which v answered,
    received: bool = True  # and those in which v was answered.
    decay: float = 1.0
    lifetime: float = inf
    root_only: bool = False


class Attributes(NamedTuple):
    """The cosine of v's attributes and the root's or the last user's; or its mean over the prefix.

    `expected` takes those that a linear map of that mean, fitted on training events, gives the next user.
    """

    name: str
    group: str
    against: str


def _order(name: str, match: Match, decay: float, cubed: bool = False, **reach: Reach) -> Shared:
    return Shared(name, "order", match, decay, cubed, False, **reach)


SHARED = (
    Shared("overlap", "shared", Match.RARE, 0.97),
    Shared("recent overlap³", "shared", Match.RARE, 0.7, cubed=True),
    Shared("last user", "shared", Match.RARE, 0.0),
    Shared("recent overlap", "shared", Match.RARE, 0.7),
    Shared("overlap³", "shared", Match.RARE, 0.97, cubed=True),
    Shared("rare overlap", "shared", Match.RARER, 0.9),
    Shared("common users³", "shared", Match.EACH, 1.0, cubed=True, per_member=False),
    Shared("recent common users³", "shared", Match.EACH, 0.85, cubed=True),
    Shared("root", "shared", Match.ROOT, 1.0),
    Shared("same root", "shared", Match.SAME_ROOT, 1.0, per_member=False),
    Shared("near in time", "shared", Match.NEAR, 0.9),
    Shared("same order", "shared", Match.IN_ORDER, 0.9),
    Shared("same gaps", "shared", Match.IN_STEP, 0.95, per_member=False),
    _order("next after last user", Match.RARER, 0.0, place=Reach(0, 0.7)),
    _order("after last user", Match.RARER, 0.0, place=Reach(0, 4)),
    _order("before last user", Match.RARER, 0.0, place=Reach(4, 0)),
    _order("after recent users", Match.RARER, 0.8, place=Reach(0, 4)),
    _order("before recent users", Match.RARER, 0.8, place=Reach(4, 0)),
    _order("next after overlap³", Match.RARE, 0.9, cubed=True, place=Reach(0, 1.5)),
    _order("after overlap³", Match.RARE, 0.9, cubed=True, place=Reach(0, 12)),
    _order("before overlap³", Match.RARE, 0.9, cubed=True, place=Reach(8, 0)),
    _order("next in same order", Match.IN_ORDER, 0.7, place=Reach(0, 2)),
    _order("due at once", Match.RARER, 0.5, lag=Reach(0.02, 0.5)),
    _order("due soon", Match.RARER, 0.9, lag=Reach(0.2, 3)),
    _order("due about now", Match.RARE, 0.97, lag=Reach(5, 20)),
    _order("due soon³", Match.RARE, 0.95, cubed=True, lag=Reach(0.01, 3)),
    _order("still due³", Match.RARE, 0.95, cubed=True, lag=Reach(0, inf)),
    _order("due soon in step", Match.IN_STEP, 1.0, lag=Reach(0.001, 1)),
    _order("due in step", Match.IN_STEP, 1.0, lag=Reach(0.001, 10)),
    Shared("overlap within 1", "activity", Match.RARE, 0.9, moment=Reach(1, 0)),
    Shared("overlap within 15", "activity", Match.RARE, 0.9, moment=Reach(15, 0)),
    Shared("overlap³ within 200", "activity", Match.RARE, 0.9, cubed=True, moment=Reach(200, 0)),
)

OWN = (
    Own("cascades", "standing"),
    Own("cascades started", "standing", from_root=Reach(0, 0)),
    Own("at this place", "standing", log_place=Reach(0.4, 0.4)),
    Own("at later places", "standing", log_place=Reach(0, inf)),
    Own("earlier events", "activity", moment=Reach(inf, 0)),
    *(
        Own(f"active within {span}", "activity", moment=Reach(span, 0))
        for span in (0.05, 0.5, 3, 15, 80, 600)
    ),
    Own("at later ages", "age", age=Reach(0, inf)),
    Own("at ages within 3", "age", age=Reach(0, 3)),
    Own("at ages within 30", "age", age=Reach(0, 30)),
    Own("at this age", "age", log_age=Reach(0.15, 0.3)),
    Own("at about this age", "age", log_age=Reach(1, 1)),
)

FRIENDS = (
    Friends("friends in", "friends", Tie.FRIEND, gain=300),
    *(Friends(f"follows, decay {decay}", "friends", Tie.FOLLOWS, decay) for decay in (0.0, 0.7, 1.0)),
    *(Friends(f"followed, decay {decay}", "friends", Tie.FOLLOWED, decay) for decay in (0.0, 0.7, 1.0)),
    Friends("recent friends in", "friends", Tie.FRIEND, 0.85, gain=300),
    Friends("friends in within 3", "friends", Tie.FRIEND, lifetime=3, gain=300),
    Friends("friend of root", "friends", Tie.ROOT_FRIEND),
    *(Friends(f"mutual, decay {d}", "friends", Tie.MUTUAL, d, gain=300) for d in (0.0, 0.6, 0.85, 1.0)),
)

DEGREES = (Degree("followers", "standing", incoming=True), Degree("followees", "standing", incoming=False))

CONTENT = tuple(
    Content(f"likeness{'³' * cubed} of {own}", "content", own, cubed)
    for own in ("cascades", "active within 15", "active within 600")
    for cubed in (False, True)
)
CLOSEST = Closest("closest item", "content")
LEADING_TERMS, TERM_PRIOR = 16, 30
TERMS = tuple(Terms(f"terms, {how}", "content", how) for how in ("sum", "best", "worst", "weighed"))

RHYTHM_MEMORIES, RHYTHM_PRIOR, HOUR_SPREAD = (200, 12), 3.0, 1.0
RHYTHM = (
    *(Rhythm(f"habit {hours:+} hours", "rhythm", 200, hours) for hours in (0, 1, 3, 8)),
    *(Rhythm(f"recent habit {hours:+} hours", "rhythm", 12, hours) for hours in (0, 2)),
    Rhythm("habit on this weekday", "rhythm", 200, weekly=True),
)
LATELY = (
    *(Lately(f"event {back} back", "rhythm", back) for back in (1, 2, 4, 16, 64)),
    Lately("events since root", "rhythm", since_root=True),
)

REPLY_WINDOW = 8
REPLIES = (
    Replies("answered root", "replies", received=False, root_only=True),
    Replies("answered by root", "replies", given=False, root_only=True),
    Replies("replies with last user", "replies", decay=0.0),
    Replies("answered prefix", "replies", received=False, decay=0.8),
    Replies("answered by prefix", "replies", given=False, decay=0.8),
    Replies("replies within 300", "replies", decay=0.8, lifetime=300),
)

ATTRIBUTES = tuple(
    Attributes(f"attributes like {whose}", "attributes", whose)
    for whose in ("root", "last", "mean", "expected")
)

FEATURES: tuple[Any, ...] = (
    *SHARED, *OWN, *FRIENDS, *DEGREES, *CONTENT, CLOSEST, *TERMS, *RHYTHM, *LATELY, *REPLIES, *ATTRIBUTES,
)  # fmt: skip
COLUMN = {feature.name: column for column, feature in enumerate(FEATURES)}
GROUPS = tuple(dict.fromkeys(feature.group for feature in FEATURES))
# The scorer reads log(1 + gain · x). `Shared` features are first scaled to a mean of 1 over the candidates.
SHARED_GAIN, OWN_GAIN, DEGREE_GAIN, CLOSEST_GAIN, REPLIES_GAIN = 5, 10, 10, 10, 10
CONTENT_PRIOR = 1.0
HUB = 1000  # A common friend with more friends than this says nothing.
