"""The evidence kernels against a brute-force statement of every kind, on random small data."""

import math
from dataclasses import replace

import numpy as np
import pytest
import small
import torch
from dmhant.evidence.gatherer import Gatherer
from dmhant.evidence.kinds import FRIENDS, KINDS, OWN, SHARED, Match, Tie

from dmhant.data.batches import batch_of, query_batch
from dmhant.data.cascades import Cascades
from dmhant.data.context import Context

USERS = 14


def random_world(seed, clock="absolute", untimed_roots=False):
    rng = np.random.default_rng(seed)
    users = [rng.permutation(USERS)[: rng.integers(2, 9)] for _ in range(16)]
    times = [np.cumsum(rng.integers(0, 3, len(cascade))) + rng.integers(12.0) for cascade in users]
    times = [(t - t[0] if clock == "relative" else t) * (np.nan if clock == "none" else 60.0) for t in times]
    for t in times:
        t[0] = np.nan if untimed_roots else t[0]
    edges = np.unique(rng.integers(USERS, size=(2, 22)), axis=1)
    return Context(USERS, edges[:, edges[0] != edges[1]], Cascades.of(users, times), clock)


def gathered(gatherer, batch):
    """(rows, users, kinds) evidence, and (rows, facts)."""
    rows = [(gatherer.describe(np.arange(USERS)).numpy(), facts) for facts in gatherer.rows(batch)]
    return [np.stack(part) for part in zip(*rows, strict=True)]


def weigh(x, reach):
    if reach == (math.inf, math.inf):
        return 1.0
    if math.isnan(x):
        return float(reach[1] == math.inf)
    side = reach[int(x > 0)]
    return 1.0 if abs(x) < 1e-9 else math.exp(-abs(x) / side) if side else 0.0


def brute_force(context, memory, prefix, times):
    """(users, kinds). `memory` lists each visible cascade as (user, time) pairs; times are in median gaps."""
    now, last = times[-1], len(prefix) - 1
    popularity = [sum(user == u for cascade in memory for u, _ in cascade) for user in range(USERS)]
    out = np.zeros((USERS, len(KINDS)))

    def moment(time):
        return time - now if time < now else math.inf

    def age(stamps):
        return stamps[-1] - next((t for t in stamps if not math.isnan(t)), math.nan)

    totals = np.zeros(len(SHARED))
    for cascade in memory:
        members, stamps = zip(*cascade, strict=True)
        similarity, anchor = np.zeros(len(SHARED)), None
        for j, user in enumerate(prefix):
            if user not in members:
                continue
            place, rare = members.index(user), (popularity[user] + 1) ** -0.5
            offset = stamps[place] - times[j]
            match = {
                Match.RARE: rare,
                Match.RARER: rare**2,
                Match.EACH: 1,
                Match.ROOT: rare * (j == 0),
                Match.SAME_ROOT: j == place == 0,
                Match.NEAR: 0 if math.isnan(offset) else rare * math.exp(-abs(offset) / 5),
                Match.IN_ORDER: rare * bool(anchor and 0 < place - anchor[0] <= 3),
                Match.IN_STEP: bool(anchor and abs(offset - anchor[1]) < 1e-9 and times[j] > anchor[2]),
            }
            similarity += [match[kind.match] * kind.decay ** (last - j) for kind in SHARED]
            anchor = place, offset, times[j]
        for k, kind in enumerate(SHARED if anchor else ()):
            value = similarity[k] ** kind.power / len(cascade) ** kind.spread
            totals[k] += value * len(cascade)
            for place, (user, time) in enumerate(cascade):
                weight = weigh(place - anchor[0], kind.place) * weigh(time - anchor[1] - now, kind.lag)
                out[user, k] += value * weight * weigh(moment(time), kind.moment)
        for place, (user, time) in enumerate(cascade):
            then, ours = age(stamps[: place + 1]), age(times)
            for k, kind in enumerate(OWN, len(SHARED)):
                weight = weigh(moment(time), kind.moment) * weigh(
                    math.log((place + 1) / (last + 2)), kind.log_place
                )
                if kind.group == "age":
                    known = not math.isnan(then - ours)
                    weight *= known and weigh(then - ours, kind.age) * weigh(
                        math.log((then + 0.01) / (ours + 0.01)), kind.log_age
                    )
                out[user, k] += 10 * weight * (place == 0 or not kind.rooted)
    out[:, : len(SHARED)] *= 5 * USERS / (totals + 1e-6)

    follows = context.follows.toarray()
    friends = np.maximum(follows, follows.T)
    degree = friends.sum(1)
    for j, user in enumerate(prefix):
        scarce = 1 / math.log(degree[user] + 2)
        tie = {
            Tie.FOLLOWS: scarce * follows[:, user],
            Tie.FOLLOWED: scarce * follows[user],
            Tie.FRIEND: friends[user] / max(degree[user], 1),
            Tie.ROOT_FRIEND: friends[user] * (j == 0),
            Tie.MUTUAL: scarce * friends @ (friends[user] / np.maximum(degree, 1)),
            Tie.NONE: 0,
        }
        passed = np.nansum(np.diff(times[j:]))
        for k, kind in enumerate(FRIENDS, len(SHARED) + len(OWN)):
            out[:, k] += (
                kind.scale * tie[kind.tie] * kind.decay ** (last - j) * math.exp(-passed / kind.memory)
            )
    out[:, -2:] = FRIENDS[-1].scale * np.column_stack([follows.sum(0), follows.sum(1)])
    return np.log1p(out)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("clock", "live", "untimed_roots"),
    [
        ("absolute", False, False),
        ("absolute", False, True),
        ("absolute", True, False),
        ("absolute", True, True),
        ("relative", False, False),
        ("none", False, False),
    ],
)
def test_each_kind_equals_its_statement(seed, clock, live, untimed_roots):
    context = random_world(seed, clock, untimed_roots)
    cascades, gatherer = context.cascades, Gatherer(context, live)
    times = np.split(cascades.times / gatherer.unit, cascades.offsets[1:-1])
    batch = batch_of(cascades.take(np.arange(6)))
    found, _ = gathered(gatherer, batch)
    for row, position in enumerate(batch.host_rows):
        own, length = batch.cascades.owner[position], batch.cascades.position[position] + 1
        now = times[own][length - 1]
        memory = [list(zip(cascades[m], times[m], strict=True)) for m in range(len(cascades)) if m != own]
        if live and not math.isnan(now):
            memory = [
                [(u, t) for u, t in c if not t >= now] for c in memory if np.nanmin([t for _, t in c]) < now
            ]
        expected = brute_force(context, memory, list(cascades[own][:length]), times[own][:length])
        np.testing.assert_allclose(found[row], expected, atol=2e-3)
    if (clock, live, untimed_roots) == ("absolute", False, False):
        assert (found.max(axis=(0, 1)) > 0).all(), "some kind was never exercised"


@pytest.mark.parametrize("live", [False, True])
def test_a_training_cascade_never_counts_itself(live):
    context = random_world(3)
    gatherer, batch = Gatherer(context, live), batch_of(context.cascades.take(np.array([5])))
    with_it = gathered(gatherer, batch)
    gatherer.remember(context.cascades.take(np.delete(np.arange(16), 5)))
    for ours, without_it in zip(with_it, gathered(gatherer, batch), strict=True):
        np.testing.assert_allclose(ours, without_it, atol=1e-5)


def test_a_query_does_not_see_a_cascade_that_begins_with_it():
    context = random_world(3)
    own = int(context.cascades.lengths.argmax())
    prefix = replace(context.cascades.take(np.array([own]), np.array([3])), keys=np.array([-1]))
    gatherer = Gatherer(context, live=False)
    guarded, unguarded = (gathered(gatherer, query_batch(prefix, is_query=q))[0] for q in (True, False))
    gatherer.remember(context.cascades.take(np.delete(np.arange(16), own)))
    np.testing.assert_allclose(guarded, gathered(gatherer, query_batch(prefix))[0], atol=1e-5)
    assert np.abs(guarded - unguarded).max() > 0.5


def test_live_memory_reads_only_events_strictly_before_the_last_time():
    context = random_world(4)
    cascades, gatherer = context.cascades, Gatherer(context, live=True)
    now = np.sort(cascades.times)[len(cascades.times) // 2]
    batch = query_batch(replace(Cascades.of([[0, 1, 2]], [[now - 120, now - 60, now]]), keys=np.array([-1])))

    def with_only(kept):
        lengths = np.bincount(cascades.owner[kept], minlength=len(cascades))
        gatherer.remember(cascades.take(np.flatnonzero(lengths), lengths[lengths > 0]))
        return np.concatenate([part.ravel() for part in gathered(gatherer, batch)])

    everything = with_only(cascades.times < np.inf)
    assert (cascades.times == now).any()
    np.testing.assert_allclose(everything, with_only(cascades.times < now), atol=1e-5)
    assert not np.allclose(everything, with_only(cascades.times < now - 60), atol=1e-3)


@pytest.mark.parametrize("live", [False, True])
def test_drawn_candidates_have_the_same_evidence_and_are_drawn_as_often_as_stated(live):
    context = random_world(5)
    gatherer, batch = Gatherer(context, live), batch_of(context.cascades.take(np.array([7, 12])))
    sample = gatherer.sample(batch, 40_000)
    evidence, facts = gathered(gatherer, batch)
    np.testing.assert_allclose(sample.row_facts, facts, atol=1e-5)
    for row, prefix in enumerate(batch.prefixes.table().numpy()):
        real = sample.corrections[row] > -1e8
        users, first, counts = np.unique(sample.users[row, real], return_index=True, return_counts=True)
        assert set(users) == set(range(USERS)) - set(prefix)
        np.testing.assert_allclose(sample.evidence[row, real][first], evidence[row, users], atol=1e-5)
        expected = np.exp(-sample.corrections[row, real][first])
        assert (np.abs(counts - expected) < 5 * np.sqrt(expected)).all()


def test_the_time_unit_and_the_thread_count_change_nothing():
    context = random_world(6)
    scaled = replace(
        context, cascades=replace(context.cascades, times=context.cascades.times * 1000 + 1.6e12)
    )
    before, samples = torch.get_num_threads(), []
    for world, threads in ((context, 1), (scaled, 2)):
        torch.manual_seed(0)
        torch.set_num_threads(threads)
        samples.append(Gatherer(world, live=False).sample(batch_of(world.cascades), 20))
    torch.set_num_threads(before)
    for first, second in zip(*samples, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-5)


def test_a_shortlist_keeps_the_best_users_and_their_scores():
    runs = [small.fit(f"model.shortlist={size}", "train.epochs=1", model="evidence") for size in (0, 64)]
    everyone, listed = (
        run.predict(["u003", "u005"], top=148).set_index("user")["probability"] for run in runs
    )
    assert 1 < listed.nunique() <= 64 < everyone.nunique()
    best = listed.index[:10]
    assert len(set(best) & set(everyone.index[:10])) >= 6
    np.testing.assert_allclose(
        listed[best] / listed[best].sum(), everyone[best] / everyone[best].sum(), rtol=1e-4
    )
