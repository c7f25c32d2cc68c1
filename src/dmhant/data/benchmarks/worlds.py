"""Simulated logs of many kinds, on which the pretrained scorer learns what evidence is worth.

A seed draws a world's `Laws`, and then its events in order of time. Users differ in activity, come and go,
keep daily hours and act in bursts. They follow topics, friends, favourite authors and those who have answered
them, and bots repeat a leader after fixed delays. Each habit is strong in some worlds and absent in others.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

EPOCH, DAY = 1_500_000_000, 86_400
# The ways in which a cascade finds its next user, and how common each is over all worlds
WAYS = {
    "anyone": 0.9, "topic": 1.0, "neighbour": 0.6, "friend": 0.5, "audience": 0.3, "sequel": 0.3, "echo": 0.2,
    "companion": 0.4, "partner": 0.15, "lately": 0.25,
}  # fmt: skip
POOL = 32  # A way proposes so many users, among whom habits decide.


class Laws:
    def __init__(self, rng: np.random.Generator) -> None:
        def size(low: float, high: float) -> float:
            return float(np.exp(rng.uniform(np.log(low), np.log(high))))

        def perhaps(chance: float, value: float) -> float:
            return value if rng.random() < chance else 0.0

        self.events = int(size(8000, 45_000))
        self.users = int(np.clip(self.events / size(1.5, 30), 500, 15_000))
        self.mean_length, self.length_spread = size(5, 45), rng.uniform(0.4, 1.4)
        self.span = size(10, 2000) * DAY
        self.lifetime = self.span * size(1e-4, 0.3)  # The median age of a cascade at an event
        self.age_spread = rng.uniform(0.8, 2.5)
        self.activity_spread, self.root_spread = size(0.3, 1.8), rng.uniform(0, 2)
        self.stay = self.span * size(0.05, 3)  # How long a user remains
        self.one_timers = perhaps(0.4, size(0.02, 0.5))
        self.rhythm, self.zones = perhaps(0.85, size(0.5, 3)), size(2, 8)
        self.burst, self.burst_time = perhaps(0.85, size(1, 60)), self.span * size(1e-6, 1e-2)
        self.punctuality = perhaps(
            0.8, size(0.05, 2)
        )  # How closely users keep to their usual age of a cascade
        self.breadth = size(0.002, 0.1)  # The share of all users whom a topic concerns
        self.friends, self.local = size(1, 40), rng.uniform(0.3, 0.95)
        self.fashion = size(0.03, 3)  # How long a topic is current, as a share of the span
        self.latest = size(0.05, 0.8)  # The chance that the latest member is the one who passes it on
        self.leaders, self.ring = perhaps(0.55, size(0.003, 0.2)), size(1.2, 20)  # Their share; their bots
        self.bot_delay, self.bot_jitter = self.lifetime * size(1e-3, 1), size(0.01, 1)
        self.repeats = perhaps(0.35, size(0.1, 0.6))
        self.clarity = size(0.1, 0.8)  # The share of an item's words that tell its topic
        self.ways = rng.dirichlet(list(WAYS.values())).cumsum()


@dataclass
class _Cascade:
    start: float
    circle: int = 0
    topic: float = 0.0
    members: list[int] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    model: "_Cascade | None" = None  # An earlier cascade, whose story it takes up


class _Circle:
    """Users stand around a circle of topics, each on an arc in proportion to a weight."""

    def __init__(self, order: np.ndarray, weights: np.ndarray) -> None:
        self.order, self.ends = order, np.cumsum(weights[order]) / weights.sum()
        self.places = self.ends[np.argsort(order)]

    def near(self, places: Any, offsets: np.ndarray) -> np.ndarray:
        return self.order[np.searchsorted(self.ends[:-1], (places + offsets) % 1)]


class _World:
    def __init__(self, rng: np.random.Generator, laws: Laws) -> None:
        self.rng, self.laws, n = rng, laws, laws.users
        activity = np.exp(laws.activity_spread * rng.standard_normal(n).clip(max=3))
        self.fame = activity * np.exp(laws.root_spread * rng.standard_normal(n).clip(max=3))
        self.peak = rng.uniform(-0.2, 1.2, n) * laws.span
        self.hours = rng.normal(rng.uniform(0, 24), laws.zones, n), rng.uniform(0, 12, n)
        self.usual_age = np.log(laws.lifetime) + laws.age_spread * rng.standard_normal(n)
        self.last_active = np.full(n, -np.inf)
        self.circles = [_Circle(rng.permutation(n), activity) for _ in range(2)]  # Two interests each
        self.everyone, self.authors = (rng.choice(n, 50_000, p=w / w.sum()) for w in (activity, self.fame))
        self.edges = self._friendships()
        self.followers = pd.Series(self.edges[:, 0]).groupby(self.edges[:, 1]).agg(list).to_dict()
        self.bots = self._bots()
        self.joined: dict[int, list[_Cascade]] = defaultdict(list)
        self.started: dict[int, list[_Cascade]] = defaultdict(list)
        self.partners: dict[int, list[int]] = defaultdict(list)
        self.rows: list[tuple[int, int, float, int]] = []
        self.actors: list[int] = []

    def _offsets(self, count: int) -> np.ndarray:
        """Along a circle: mostly within a topic's breadth, with a heavy tail."""
        return self.laws.breadth / 2 * self.rng.standard_t(1.5, count)

    def _friendships(self) -> np.ndarray:
        """(F, 2) follower and followed."""
        rng, circle, count = self.rng, self.circles[0], int(self.laws.friends * self.laws.users)
        follower = np.where(
            rng.random(count) < 0.5, rng.choice(self.everyone, count), rng.choice(circle.order, count)
        )
        local = circle.near(circle.places[follower], self._offsets(count))
        followed = np.where(rng.random(count) < self.laws.local, local, rng.choice(self.authors, count))
        edges = np.column_stack([follower, followed])
        return np.concatenate([edges, edges[rng.random(count) < rng.random(), ::-1]])

    def _bots(self) -> dict[int, list[tuple[int, float, float]]]:
        """For each leader: their bots, each with its delay and the chance that it acts."""
        rng, laws, rings, circle = self.rng, self.laws, {}, self.circles[0]
        for leader in np.unique(self.authors[: int(laws.leaders * laws.users)]).tolist():
            count = min(rng.geometric(1 / laws.ring), 60)
            delays = laws.bot_delay * rng.lognormal(rng.normal(), rng.uniform(0.1, 1.5), count)
            near = circle.near(circle.places[leader], self._offsets(count))
            bots = np.where(rng.random(count) < 0.5, near, rng.integers(laws.users, size=count)).tolist()
            rings[leader] = list(zip(bots, delays, rng.beta(rng.uniform(1, 8), 1, count), strict=True))
        return rings

    def _one_of_latest(self, things: Any, most: int) -> Any:
        return things[-1 - int(self.rng.random() * min(len(things), most))]

    def _pool(self, way: str, cascade: _Cascade, source: int) -> Any:
        root, circle, model = cascade.members[0], self.circles[cascade.circle], cascade.model
        match way:
            case "neighbour" if source < self.laws.users:
                return circle.near(circle.places[source], self._offsets(POOL) / 3)
            case "friend" if source in self.followers:
                return self.followers[source]
            case "audience" if len(self.started[root]) > 1:
                return self._one_of_latest(self.started[root][:-1], 20).members
            case "sequel" if model:
                return model.members
            case "echo" if model and source in model.members[:-1]:
                return model.members[model.members.index(source) + 1 :][:3]
            case "companion" if len(self.joined[source]) > 1:
                return self._one_of_latest(self.joined[source][:-1], 30).members
            case "partner" if self.partners[source]:
                return self.partners[source]
            case "lately":
                return self.actors[-int(np.exp(self.rng.uniform(2, 7))) :]
            case "anyone":
                return self.everyone
        return circle.near(cascade.topic, self._offsets(POOL))

    def _likeliest(self, pool: Any, now: float, age: float, taken: Any = ()) -> int:
        """One of the pool, by who is around, awake, in a burst, and used to cascades of this age; or −1."""
        laws, drawn = self.laws, (int(pool[place]) for place in self.rng.integers(len(pool), size=POOL))
        users = np.array([user for user in drawn if user < laws.users and user not in taken])
        if not len(users):
            return -1
        turn, (main, second) = 2 * np.pi * now / DAY, (np.pi / 12 * hours[users] for hours in self.hours)
        logits = laws.rhythm * (np.cos(turn - main) + 0.5 * np.cos(2 * (turn - second)))
        logits -= np.abs(now - self.peak[users]) / laws.stay * 2
        logits += np.log1p(laws.burst / (1 + (now - self.last_active[users]) / laws.burst_time))
        if age:
            logits -= laws.punctuality * np.abs(np.log(age) - self.usual_age[users])
        return int(users[(logits + self.rng.gumbel(size=len(users))).argmax()])

    def _next_user(self, cascade: _Cascade, now: float) -> tuple[int, int]:
        """Who joins, and whom they answer."""
        rng, members = self.rng, cascade.members
        source = members[-min(rng.geometric(self.laws.latest), len(members))]
        pool = self._pool(list(WAYS)[np.searchsorted(self.laws.ways[:-1], rng.random())], cascade, source)
        if rng.random() < self.laws.one_timers:
            return self.laws.users + len(self.rows), source
        user = self._likeliest(pool, now, now - cascade.start, set(members))
        return user if user >= 0 else int(rng.choice(self.everyone)), source

    def _open(self, cascade: _Cascade, earlier: list[_Cascade]) -> int:
        """Choose the root, the topic, the story that it takes up, and its words."""
        rng, laws, now = self.rng, self.laws, cascade.start
        root, cascade.circle = self._likeliest(self.authors, now, 0), int(rng.random() < 0.3)
        own, fashionable = (
            self.circles[cascade.circle].places[root],
            now / laws.span + laws.fashion * rng.normal(),
        )
        cascade.topic = (own + self._offsets(1)[0] / 2 if rng.random() < laws.local else fashionable) % 1
        if earlier:
            nearest = min(
                earlier, key=lambda other: abs(other.topic - cascade.topic) + (other.circle != cascade.circle)
            )
            is_own = self.started[root] and rng.random() < 0.5
            cascade.model = self._one_of_latest(self.started[root], 5) if is_own else nearest
        for _ in range(4 + rng.poisson(8)):
            scale = int(rng.integers(3))
            field_of_topic = int(
                (cascade.topic + self._offsets(1)[0] / 2) % 1 / laws.breadth * 3 ** (scale - 1)
            )
            word = f"{'xy'[cascade.circle]}{scale}t{field_of_topic}w{rng.zipf(1.7)}"
            if cascade.model and rng.random() < 0.3:
                word = self._one_of_latest(cascade.model.words, 30)
            cascade.words.append(word if rng.random() < laws.clarity else f"w{rng.zipf(1.2) % 20_000}")
        self.started[root].append(cascade)
        return root

    def _ages(self, root: int) -> np.ndarray:
        """When further users will join. A famous root draws more."""
        rng, laws = self.rng, self.laws
        appeal = 0.5 * np.tanh(np.log(self.fame[root] / self.fame[self.authors[:200]].mean()) + 0.5)
        size = (laws.mean_length - 1) * rng.lognormal(appeal - laws.length_spread**2 / 2, laws.length_spread)
        pace = laws.lifetime * rng.lognormal(0, laws.age_spread / 2)
        return pace * rng.lognormal(0, laws.age_spread, min(rng.poisson(size), 500))

    def _join(self, cascade: _Cascade, user: int) -> list[tuple[float, int]]:
        """The delays after which bots will follow."""
        cascade.members.append(user)
        self.joined[user].append(cascade)
        ring = self.bots.get(user, ()) if len(cascade.members) < 4 * self.laws.mean_length else ()
        return [
            (delay * self.rng.lognormal(0, self.laws.bot_jitter), bot)
            for bot, delay, chance in ring
            if self.rng.random() < chance and bot not in cascade.members
        ]

    def run(self) -> list[_Cascade]:
        rng, laws, count = self.rng, self.laws, int(self.laws.events / self.laws.mean_length)
        cascades = [_Cascade(start) for start in np.sort(rng.random(count)) * laws.span]
        due = [(cascade.start, key, -1, -1) for key, cascade in enumerate(cascades)]  # With user and source
        while due and len(self.rows) < 1.5 * laws.events and due[0][0] < laws.span:
            now, key, user, source = heapq.heappop(due)
            cascade = cascades[key]
            if not cascade.members:
                user = self._open(cascade, cascades[max(key - 100, 0) : key])
                for age in self._ages(user):
                    heapq.heappush(due, (now + age, key, -1, -1))
            elif user < 0:
                user, source = self._next_user(cascade, now)
            self.rows.append((key, user, now, source))
            for delay, bot in () if user in cascade.members else self._join(cascade, user):
                heapq.heappush(due, (now + delay, key, bot, user))
            if user < laws.users:
                self.last_active[user] = now
                self.actors.append(user)
            if source >= 0:
                self.partners[user].append(source)
                self.partners[source].append(user)
                if rng.random() < laws.repeats:  # They are answered in turn.
                    heapq.heappush(due, (now + laws.burst_time * rng.lognormal(0, 1.5), key, source, user))
        return [cascade for cascade in cascades if cascade.members]


def random_world(seed: int) -> dict[str, Any]:
    """Arguments for `load_dataset`: a log perhaps with a graph, text, sources or attributes."""
    rng = np.random.default_rng([seed, 2])
    world = _World(rng, laws := Laws(rng))
    cascades, tick = world.run(), DAY if laws.lifetime > 10 * DAY and rng.random() < 0.3 else 1
    events = pd.DataFrame(world.rows, columns=["cascade", "user", "time", "source"])
    events["time"] = EPOCH + events["time"] // tick * tick
    clock = str(rng.choice(["absolute", "relative", "none"], p=[0.84, 0.08, 0.08]))
    split = (
        str(rng.choice(["time", "start", "random"], p=[0.6, 0.25, 0.15])) if clock == "absolute" else "random"
    )
    arguments: dict[str, Any] = {"clock": clock, "split": split, "cascade_edges": "keep"}
    if (way := rng.random()) < 0.3:
        arguments["columns"] = {"source": "source"}
    elif way < 0.65:  # As in many published logs, only the more active users are kept.
        activity = events.groupby("user")["cascade"].transform("nunique")
        events = events[activity >= activity.quantile(rng.uniform(0.1, 0.5))]
    if rng.random() < 0.5:
        arguments["edges"] = world.edges[rng.random(len(world.edges)) < rng.uniform(0.2, 1)]
    if (way := rng.random()) < 0.45:
        arguments["items"] = {key: " ".join(cascade.words) for key, cascade in enumerate(cascades)}
    elif way < 0.55:
        waves = rng.integers(1, int(1 / laws.breadth), (2, 32)) * 2 * np.pi
        vectors = np.cos([waves[cascade.circle] * cascade.topic + np.arange(32) for cascade in cascades])
        arguments["items"] = dict(enumerate(vectors * 3 * laws.clarity + rng.standard_normal(vectors.shape)))
    if rng.random() < 0.12:
        places = np.where(
            rng.random(laws.users) < rng.random(), world.circles[0].places, rng.random(laws.users)
        )
        columns = {"group": [f"g{int(place * 20)}" for place in places], "age": rng.random(laws.users)}
        arguments["user_features"] = pd.DataFrame({"user": range(laws.users), **columns})
    return arguments | {"source": events}
