"""Simulated logs of many kinds, on which the pretrained scorer learns what evidence is worth.

A seed draws a world's `Laws`, and then its events in order of time. Users differ in activity, come and go,
keep daily hours and act in bursts; they follow topics, friends, favourite authors and those who have answered
them; and bots repeat their leader after fixed delays. Each of these is strong in some worlds and absent in others.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

EPOCH, DAY = 1_500_000_000, 86_400
WAYS = (
    "anyone",
    "topic",
    "friend",
    "audience",
    "echo",
    "companion",
    "partner",
    "lately",
)  # Of finding a user
POOL = 24  # A way proposes at most so many users, among whom habits decide.


class Laws:
    def __init__(self, rng: np.random.Generator) -> None:
        def size(low: float, high: float) -> float:
            return float(np.exp(rng.uniform(np.log(low), np.log(high))))

        def perhaps(chance: float, value: float) -> float:
            return value if rng.random() < chance else 0.0

        self.events = int(size(5000, 30_000))
        self.users = int(np.clip(self.events / size(1.5, 40), 150, 12_000))
        self.mean_length, self.length_spread = size(4, 50), rng.uniform(0.4, 1.4)
        self.span = size(10, 2000) * DAY
        self.lifetime = self.span * size(1e-4, 0.3)  # The median age of a cascade at an event
        self.age_spread = rng.uniform(0.8, 2.5)
        self.activity_spread, self.root_spread = rng.uniform(0.4, 1.9), rng.uniform(0, 2)
        self.stay = self.span * size(0.08, 5)  # How long a user remains
        self.one_timers = perhaps(0.5, size(0.02, 0.5))
        self.rhythm, self.zones = perhaps(0.75, size(0.3, 3)), size(1, 8)
        self.burst, self.burst_time = perhaps(0.8, size(1, 60)), self.span * size(1e-5, 1e-2)
        self.punctuality = perhaps(
            0.7, size(0.05, 2)
        )  # How closely users keep to their usual age of a cascade
        self.topics, self.friends, self.local = int(size(3, 150)), size(2, 40), rng.uniform(0.3, 0.95)
        self.fashion = size(0.03, 3)  # How long a topic is current, as a share of the span
        self.latest = rng.uniform(0.05, 0.8)  # The chance that the latest member is the one who passes it on
        self.bots, self.bot_jitter = perhaps(0.45, size(0.02, 0.7)), size(0.01, 1)
        self.repeats = perhaps(0.4, size(0.1, 0.6))
        self.clarity = size(0.05, 0.8)  # The share of an item's words that tell its topic
        self.ways = rng.dirichlet([1.0, 0.8, 0.6, 0.5, 0.3, 0.5, 0.25, 0.4])


@dataclass
class _Cascade:
    start: float
    topic: int
    members: list[int] = field(default_factory=list)
    model: "_Cascade | None" = None  # An earlier cascade whose course it echoes


class _World:
    def __init__(self, rng: np.random.Generator, laws: Laws) -> None:
        self.rng, self.laws, n = rng, laws, laws.users
        self.activity = np.exp(laws.activity_spread * rng.standard_normal(n).clip(max=3))
        self.fame = self.activity * np.exp(laws.root_spread * rng.standard_normal(n).clip(max=3))
        self.peak = rng.uniform(-0.2, 1.2, n) * laws.span
        self.hour = rng.normal(rng.uniform(0, 24), laws.zones, n)
        self.usual_age = np.log(laws.lifetime) + laws.age_spread * rng.standard_normal(n)
        self.last_active = np.full(n, -np.inf)
        self.interests = (laws.topics * rng.random((n, 2)) ** 1.5).astype(int)
        self.everyone, self.authors = self._urn(self.activity), self._urn(self.fame)
        holds = [(self.interests == topic) @ [1, 0.3] + 1e-9 for topic in range(laws.topics)]
        self.interested = [self._urn(self.activity * share, 1000) for share in holds]
        self.edges = self._friendships([self._urn(self.fame * share, 1000) for share in holds])
        self.followers = pd.Series(self.edges[:, 0]).groupby(self.edges[:, 1]).agg(list).to_dict()
        self.bots = self._bots()
        self.joined: dict[int, list[_Cascade]] = defaultdict(list)
        self.started: dict[int, list[_Cascade]] = defaultdict(list)
        self.partners: dict[int, list[int]] = defaultdict(list)
        self.rows: list[tuple[int, int, float, int]] = []
        self.actors: list[int] = []

    def _urn(self, weights: np.ndarray, size: int = 50_000) -> np.ndarray:
        return self.rng.choice(len(weights), size, p=weights / weights.sum())

    def _friendships(self, famous: list[np.ndarray]) -> np.ndarray:
        """(F, 2) follower and followed."""
        rng, count = self.rng, int(self.laws.friends * self.laws.users)
        follower = self._urn(np.sqrt(self.activity), count)
        local = np.array(famous)[self.interests[follower, 0], rng.integers(1000, size=count)]
        edges = np.column_stack(
            [follower, np.where(rng.random(count) < self.laws.local, local, rng.choice(self.authors, count))]
        )
        return np.concatenate([edges, edges[rng.random(count) < rng.random(), ::-1]])

    def _bots(self) -> dict[int, list[tuple[int, float, float]]]:
        """For each leader: their bots, each with its delay and the chance that it acts."""
        rng, laws, rings = self.rng, self.laws, {}
        for leader in np.unique(self.authors[: int(laws.bots * 200)]).tolist():
            count = min(rng.geometric(2 / laws.mean_length), 60)
            delays = laws.lifetime * np.exp(
                rng.normal(-2, 1) + rng.uniform(0.1, 1.5) * rng.standard_normal(count)
            )
            bots, chances = (
                rng.integers(laws.users, size=count).tolist(),
                rng.beta(rng.uniform(1, 8), 1, count),
            )
            rings[leader] = list(zip(bots, delays, chances, strict=True))
        return rings

    def _any_of(self, things: Any, latest: int | None = None) -> Any:
        return things[-1 - int(self.rng.random() * min(len(things), latest or len(things)))]

    def _pool(self, way: str, cascade: _Cascade, source: int) -> Any:
        root = cascade.members[0]
        if way == "topic":
            return self.interested[cascade.topic]
        if way == "friend":
            return self.followers.get(source, ())
        if way == "audience" and len(self.started[root]) > 1:
            return self._any_of(self.started[root][:-1], 20).members
        if way == "echo" and cascade.model:
            members = cascade.model.members
            place = members.index(source) if source in members else len(cascade.members) - 1
            return members[place + 1 : place + 4]
        if way == "companion":
            return self._any_of(self.joined[source], 30).members
        if way == "lately":
            return self.actors[-int(np.exp(self.rng.uniform(2, 7))) :]
        return self.partners[source] if way == "partner" else self.everyone

    def _likeliest(self, pool: Any, now: float, age: float | None) -> int:
        """One of the pool, by who is around, awake, in a burst, and used to cascades of this age."""
        laws, places = self.laws, self.rng.integers(len(pool), size=POOL)
        users = pool[places] if isinstance(pool, np.ndarray) else np.array([pool[place] for place in places])
        logits = laws.rhythm * np.cos(2 * np.pi * (now / DAY - self.hour[users] / 24))
        logits -= np.abs(now - self.peak[users]) / laws.stay * 2
        logits += np.log1p(laws.burst / (1 + (now - self.last_active[users]) / laws.burst_time))
        if age:
            logits -= laws.punctuality * np.abs(np.log(age) - self.usual_age[users])
        return int(users[(logits + self.rng.gumbel(size=POOL)).argmax()])

    def _next_user(self, cascade: _Cascade, now: float) -> tuple[int, int]:
        """Who joins, and whom they answer."""
        rng, members = self.rng, cascade.members
        source = members[-min(rng.geometric(self.laws.latest), len(members))]
        if rng.random() < self.laws.one_timers:
            return self.laws.users + len(self.rows), source
        pool = self._pool(WAYS[np.searchsorted(self.laws.ways.cumsum()[:-1], rng.random())], cascade, source)
        if (
            not len(pool)
            or (user := self._likeliest(self._regular(pool), now, now - cascade.start)) in members
        ):
            user = self._likeliest(self.everyone, now, now - cascade.start)
        return user, source

    def _regular(self, pool: Any) -> Any:
        """Without those who act only once."""
        return (
            pool
            if isinstance(pool, np.ndarray)
            else [u for u in pool[-300:] if u < self.laws.users] or self.everyone
        )

    def _open(self, cascade: _Cascade, earlier: list[_Cascade]) -> int:
        """Choose the root, the topic and the cascade to echo."""
        rng, laws, now = self.rng, self.laws, cascade.start
        root = self._likeliest(self.authors, now, None)
        fashionable = (
            int(laws.topics * (now / laws.span + laws.fashion * rng.standard_normal())) % laws.topics
        )
        cascade.topic = self.interests[root, 0] if rng.random() < laws.local else fashionable
        if alike := self.started[root] or [other for other in earlier[-200:] if other.topic == cascade.topic]:
            cascade.model = self._any_of(alike, 5)
        self.started[root].append(cascade)
        return root

    def run(self) -> list[_Cascade]:
        rng, laws, count = self.rng, self.laws, int(self.laws.events / self.laws.mean_length)
        cascades = [_Cascade(start, 0) for start in np.sort(rng.random(count)) * laws.span]
        due = [(cascade.start, key, -1, -1) for key, cascade in enumerate(cascades)]  # With user and source
        while due and len(self.rows) < 2 * laws.events and due[0][0] < laws.span:
            now, key, user, source = heapq.heappop(due)
            cascade = cascades[key]
            if not cascade.members:
                user = self._open(cascade, cascades[:key])
                for age in self._ages(user):
                    heapq.heappush(due, (now + age, key, -1, -1))
            elif user < 0:
                user, source = self._next_user(cascade, now)
            self.rows.append((key, user, now, source))
            if user not in cascade.members:
                cascade.members.append(user)
                self.joined[user].append(cascade)
                for bot, delay, chance in self.bots.get(user, ()) if len(cascade.members) < 150 else ():
                    if rng.random() < chance:
                        heapq.heappush(due, (now + delay * rng.lognormal(0, laws.bot_jitter), key, bot, user))
            if user < laws.users:
                self.last_active[user] = now
                self.actors.append(user)
                self.partners[user] += [source] * (source >= 0)
                self.partners[source].append(user)
            if source >= 0 and rng.random() < laws.repeats:  # They are answered in turn.
                heapq.heappush(due, (now + laws.burst_time * rng.lognormal(0, 1.5), key, source, user))
        return cascades

    def _ages(self, root: int) -> np.ndarray:
        """When further users will join. A famous root draws more."""
        rng, laws = self.rng, self.laws
        appeal = 0.5 * np.tanh(np.log(self.fame[root] / self.fame[self.authors[:200]].mean()) + 0.5)
        size = (laws.mean_length - 1) * rng.lognormal(appeal - laws.length_spread**2 / 2, laws.length_spread)
        pace = laws.lifetime * rng.lognormal(0, laws.age_spread / 2)
        return pace * rng.lognormal(0, laws.age_spread, min(rng.poisson(size), 500))

    def text(self, cascade: _Cascade) -> str:
        rng, length = self.rng, 4 + self.rng.poisson(8)
        words = rng.zipf(1.3, length) % 5000
        topical = rng.random(length) < self.laws.clarity
        return " ".join(
            f"t{cascade.topic}w{word % 60}" if own else f"w{word}"
            for word, own in zip(words, topical, strict=True)
        )


def random_world(seed: int) -> dict[str, Any]:
    """Arguments for `load_dataset`: a log, with some of a graph, text, sources and attributes, on some clock."""
    rng = np.random.default_rng([seed, 2])
    world = _World(rng, laws := Laws(rng))
    cascades = world.run()
    events = pd.DataFrame(world.rows, columns=["cascade", "user", "time", "source"])
    tick = DAY if laws.lifetime > 10 * DAY and rng.random() < 0.3 else 1
    events["time"] = EPOCH + events["time"] // tick * tick
    clock = rng.choice(["absolute", "relative", "none"], p=[0.8, 0.1, 0.1])
    split = rng.choice(["time", "start", "random"], p=[0.6, 0.25, 0.15]) if clock == "absolute" else "random"
    arguments: dict[str, Any] = {
        "source": events,
        "clock": str(clock),
        "split": str(split),
        "cascade_edges": "keep",
    }
    if rng.random() < 0.35:
        arguments["columns"] = {"source": "source"}
    if rng.random() < 0.5:
        arguments["edges"] = world.edges[rng.random(len(world.edges)) < rng.uniform(0.2, 1)]
    if (way := rng.random()) < 0.4:
        arguments["items"] = {key: world.text(cascade) for key, cascade in enumerate(cascades)}
    elif way < 0.5:
        centres = rng.standard_normal((laws.topics, 32)) * 2 * laws.clarity
        arguments["items"] = {
            key: centres[c.topic] + rng.standard_normal(32) for key, c in enumerate(cascades)
        }
    if rng.random() < 0.15:
        group = np.where(
            rng.random(laws.users) < rng.random(),
            world.interests[:, 0],
            rng.permutation(world.interests[:, 0]),
        )
        arguments["user_features"] = pd.DataFrame(
            {"user": range(laws.users), "group": [f"g{g % 20}" for g in group], "age": rng.random(laws.users)}
        )
    return arguments
