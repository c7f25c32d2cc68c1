"""Simulated cascades, for the demo, tests and benchmarks.

Users live in communities, differ in activity, and take an interest in one more community. Most friendships
stay within a community. A cascade has its root's community as its topic; each next user follows one of its
latest members, or is interested in the topic, or is anyone. So a prefix tells much that popularity does not.
"""

import numpy as np
import pyarrow as pa

from dmhant.data.cascades import offsets_of
from dmhant.data.dataset import TRAIN
from dmhant.data.read.arrays import TEXT, distinct
from dmhant.data.read.files import check_rows
from dmhant.data.read.graphs import EdgeList
from dmhant.data.read.raw import RawCascades
from dmhant.data.settings import Simulation

LOCAL_FRIENDS = 0.85  # The share of friendships within a community
BY_FRIEND, BY_TOPIC = 0.6, 0.35  # How a cascade finds its next user; otherwise by activity alone
LATEST = 0.6  # The chance that the latest member passes it on; otherwise likewise the one before
SIDE_INTEREST = 0.25  # The weight of a user's second interest
EPOCH, YEAR, MEAN_WAIT = 1_700_000_000, 365 * 86_400, 3_600


class _Urns:
    """Draws a user from each of many groups at once, in proportion to weights."""

    def __init__(self, groups: np.ndarray, users: np.ndarray, weights: np.ndarray) -> None:
        order = np.argsort(groups, kind="stable")
        self.users = users[order]
        self.totals = np.concatenate([[0], np.cumsum(weights[order])])
        self.bounds = self.totals[offsets_of(np.bincount(groups))]

    def draw(self, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        points = rng.uniform(self.bounds[groups], self.bounds[groups + 1])
        return self.users[np.searchsorted(self.totals[1:-1], points, side="right")]


class _World:
    def __init__(self, settings: Simulation) -> None:
        self.rng = rng = np.random.default_rng(settings.seed)
        self.size = size = settings.users
        users = np.arange(size)
        self.community = rng.permutation(size) % settings.communities
        normal = rng.standard_normal(size)
        activity = np.exp(settings.skew * (normal - normal.max()))
        self.everyone = _Urns(np.zeros(size, np.int64), users, activity)
        self.locals = _Urns(self.community, users, activity)
        self.interested = _Urns(
            np.concatenate([self.community, rng.permutation(self.community)]),
            np.tile(users, 2),
            np.concatenate([activity, SIDE_INTEREST * activity]),
        )
        self.followed, self.followers = np.divmod(self._friendships(settings.edges), size)
        self.first_follower = offsets_of(np.bincount(self.followed, minlength=size))

    def anyone(self, count: int | np.integer) -> np.ndarray:
        return self.everyone.draw(np.zeros(count, np.int64), self.rng)

    def _friendships(self, count: int) -> np.ndarray:
        """Distinct edges, as sorted `followed * size + follower`. Active users gain the most followers."""
        edges = np.zeros(0, np.int64)
        for attempt in range(200):
            if not (needed := count - len(edges)):
                break
            follower, followed = self.rng.integers(self.size, size=(2, needed))
            if attempt < 10:  # After that, the likely edges are taken.
                local = self.rng.random(needed) < LOCAL_FRIENDS
                followed[local] = self.locals.draw(self.community[follower[local]], self.rng)
                followed[~local] = self.anyone(needed - local.sum())
            edges = distinct(np.concatenate([edges, (followed * self.size + follower)[followed != follower]]))
        return edges

    def next_users(self, prefixes: np.ndarray) -> np.ndarray:
        """For (cascades, length) prefixes, a next user who is in none of them yet."""
        chosen, waiting = np.empty(len(prefixes), np.int64), np.arange(len(prefixes))
        attempt = 0
        while len(waiting):
            own = prefixes[waiting]
            chosen[waiting] = (
                self._propose(own) if attempt < 8 else self.rng.integers(self.size, size=len(own))
            )
            waiting = waiting[(own == chosen[waiting, None]).any(axis=1)]
            attempt += 1
        return chosen

    def _propose(self, prefixes: np.ndarray) -> np.ndarray:
        count, length = prefixes.shape
        way = self.rng.random(count)
        users = self.interested.draw(self.community[prefixes[:, 0]], self.rng)
        stranger = way > BY_FRIEND + BY_TOPIC
        users[stranger] = self.anyone(np.count_nonzero(stranger))
        source = prefixes[np.arange(count), -np.minimum(self.rng.geometric(LATEST, count), length)]
        low, high = self.first_follower[source], self.first_follower[source + 1]
        friend = (way < BY_FRIEND) & (high > low)
        users[friend] = self.followers[self.rng.integers(low[friend], high[friend])]
        return users


def simulate(settings: Simulation) -> tuple[RawCascades, EdgeList]:
    """Cascades on an absolute clock, none with over half of the users, and a graph that names every user."""
    events = round(settings.cascades * settings.mean_length)
    check_rows(max(events, settings.edges, settings.users), "data.simulation")
    world = _World(settings)
    rng, count = world.rng, settings.cascades
    lengths = np.minimum(1 + rng.geometric(1 / (settings.mean_length - 1), count), settings.users // 2)
    offsets = offsets_of(lengths)
    users = np.empty(offsets[-1], np.int64)
    users[offsets[:-1]] = world.anyone(count)
    for position in range(1, lengths.max()):
        starts = offsets[:-1][lengths > position]
        users[starts + position] = world.next_users(users[starts[:, None] + np.arange(position)])
    waited = np.cumsum(np.ceil(rng.exponential(MEAN_WAIT, len(users))))
    times = waited + np.repeat(EPOCH + rng.integers(YEAR, size=count) - waited[offsets[:-1]], lengths)

    names = pa.array(_numbered("u", settings.users), TEXT)
    seen, codes = np.unique(users, return_inverse=True)
    counts = {"cascades": count, "users": len(seen), "events": len(users), "repeated_events": 0}
    ids, parts = np.array(_numbered("c", count), object), np.full(count, TRAIN, np.int8)
    return (
        RawCascades(ids, offsets, names.take(seen), codes, times, parts, counts),
        EdgeList(names, np.stack([world.followers, world.followed]), len(world.followed)),
    )


def _numbered(letter: str, count: int) -> list[str]:
    """Ids whose order as text is their order as numbers."""
    width = len(str(count - 1))
    return [f"{letter}{number:0{width}}" for number in range(count)]
