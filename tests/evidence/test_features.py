"""The evidence kernels against a brute-force statement of every feature, on random small data."""

import math
from dataclasses import replace

import numpy as np
import pytest
import small
import torch

from dmhant.data.batches import batch_of, query_batch
from dmhant.data.cascades import Cascades
from dmhant.data.context import Context
from dmhant.evidence.extractor import FeatureExtractor
from dmhant.evidence.features import COLUMN, FRIENDS, OWN, SHARED, Match, Tie
from dmhant.nn.scorer import CandidateScorer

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


def extracted(extractor, batch, remembering=None):
    """(rows, users, features) with zeros for the users of the prefix, and (rows, facts)."""
    if remembering is not None:
        batch = replace(batch, memory=replace(extractor.training_memory, cascades=remembering))
    (listed,) = extractor.shortlists(batch, 0, 0, 0)
    return listed.candidates.features, listed.candidates.facts


def weigh(x, reach):
    if reach == (math.inf, math.inf):
        return 1.0
    if math.isnan(x):
        return float(reach[1] == math.inf)
    side = reach[int(x > 0)]
    return 1.0 if abs(x) < 1e-9 else math.exp(-abs(x) / side) if side else 0.0


def brute_force(context, memory, prefix, times):
    """(users, features). `memory` has each visible cascade as (user, time) pairs, in median gaps."""
    now, last = times[-1], len(prefix) - 1
    popularity = [sum(user == u for cascade in memory for u, _ in cascade) for user in range(USERS)]
    out = np.zeros((USERS, COLUMN["followees"] + 1))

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
            similarity += [match[feature.match] * feature.decay ** (last - j) for feature in SHARED]
            anchor = place, offset, times[j]
        for k, feature in enumerate(SHARED if anchor else ()):
            value = similarity[k] ** (3 if feature.cubed else 1) / len(cascade) ** feature.per_member
            totals[k] += value * len(cascade)
            for place, (user, time) in enumerate(cascade):
                weight = weigh(place - anchor[0], feature.place) * weigh(time - anchor[1] - now, feature.lag)
                out[user, k] += value * weight * weigh(moment(time), feature.moment)
        for place, (user, time) in enumerate(cascade):
            then, ours = age(stamps[: place + 1]), age(times)
            for k, feature in enumerate(OWN, len(SHARED)):
                weight = weigh(moment(time), feature.moment) * weigh(
                    math.log((place + 1) / (last + 2)), feature.log_place
                )
                if feature.group == "age":
                    known = not math.isnan(then - ours)
                    weight *= known and weigh(then - ours, feature.age) * weigh(
                        math.log((then + 0.01) / (ours + 0.01)), feature.log_age
                    )
                out[user, k] += 10 * weight * weigh(math.log1p(place), feature.from_root)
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
        }
        passed = np.nansum(np.diff(times[j:]))
        for k, feature in enumerate(FRIENDS, len(SHARED) + len(OWN)):
            out[:, k] += (
                feature.gain
                * tie[feature.tie]
                * feature.decay ** (last - j)
                * math.exp(-passed / feature.lifetime)
            )
    out[:, -2:] = 10 * np.column_stack([follows.sum(0), follows.sum(1)])
    out[prefix] = 0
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
def test_each_feature_equals_its_statement(seed, clock, live, untimed_roots):
    context = random_world(seed, clock, untimed_roots)
    cascades, extractor = context.cascades, FeatureExtractor(context, live)
    times = np.split(cascades.times / extractor.scale.unit, cascades.offsets[1:-1])
    batch = batch_of(cascades.take(np.arange(6)))
    found, _ = extracted(extractor, batch)
    for row, position in enumerate(batch.host_rows):
        own, length = batch.cascades.owner[position], batch.cascades.position[position] + 1
        now = times[own][length - 1]
        memory = [list(zip(cascades[m], times[m], strict=True)) for m in range(len(cascades)) if m != own]
        if live and not math.isnan(now):
            memory = [
                [(u, t) for u, t in c if not t >= now] for c in memory if np.nanmin([t for _, t in c]) < now
            ]
        expected = brute_force(context, memory, list(cascades[own][:length]), times[own][:length])
        np.testing.assert_allclose(found[row, :, : expected.shape[1]], expected, atol=2e-3)
    if (seed, clock, live, untimed_roots) == (0, "absolute", False, False):
        assert (found.max(axis=(0, 1)) > 0)[: expected.shape[1]].all(), "some feature was never exercised"


@pytest.mark.parametrize("live", [False, True])
def test_a_training_cascade_never_counts_itself(live):
    context = random_world(3)
    extractor, batch = FeatureExtractor(context, live), batch_of(context.cascades.take(np.array([5])))
    with_it = extracted(extractor, batch)
    others = context.cascades.take(np.delete(np.arange(16), 5))
    for ours, without_it in zip(with_it, extracted(extractor, batch, others), strict=True):
        np.testing.assert_allclose(ours, without_it, atol=1e-5)


def test_only_the_latest_events_of_a_user_are_read_but_all_are_counted():
    cascades = Cascades.of([[0, 1]] * 12, [[100 * k, 100 * k + 1] for k in range(12)])
    context, batch = (
        Context(2, np.zeros((2, 0), int), cascades, "absolute"),
        query_batch(Cascades.of([[0]], [[1050.0]])),
    )
    batch.cascades.keys[:] = -1
    whole, bounded = (
        extracted(FeatureExtractor(context, True, history), batch)[0][0, 1] for history in (None, 4)
    )
    counts = [COLUMN[name] for name in ("cascades", "earlier events")]
    assert whole[counts] == pytest.approx(np.log1p(10 * 11)) == bounded[counts]
    ages = np.arange(49, 1050, 100)
    for found, read in ((whole, ages), (bounded, ages[:4])):
        assert found[COLUMN["active within 600"]] == pytest.approx(
            np.log1p(10 * np.exp(-read / 600).sum()), rel=1e-4
        )


@pytest.mark.parametrize("live", [False, True])
def test_a_window_gives_the_same_features_however_a_prefix_is_reached(live):
    context = random_world(2)
    cascade = context.cascades.take(context.cascades.lengths.argmax(keepdims=True))
    extractor, unbounded = FeatureExtractor(context, live, window=4), FeatureExtractor(context, live)
    stepwise, whole = (extracted(reader, batch_of(cascade))[0] for reader in (extractor, unbounded))
    for length in range(1, len(stepwise) + 1):
        at_once = extracted(extractor, query_batch(cascade.cut(length)))[0]
        np.testing.assert_allclose(at_once[0], stepwise[length - 1], atol=1e-4)
        assert np.allclose(at_once[0], whole[length - 1], atol=1e-4) == (length <= 5)


def test_live_memory_reads_only_events_strictly_before_the_last_time():
    context = random_world(4)
    cascades, extractor = context.cascades, FeatureExtractor(context, live=True)
    now = np.sort(cascades.times)[len(cascades.times) // 2]
    batch = query_batch(replace(Cascades.of([[0, 1, 2]], [[now - 120, now - 60, now]]), keys=np.array([-1])))

    def with_only(kept):
        return np.concatenate([part.ravel() for part in extracted(extractor, batch, cascades.where(kept))])

    everything = with_only(cascades.times < np.inf)
    assert (cascades.times == now).any()
    np.testing.assert_allclose(everything, with_only(cascades.times < now), atol=1e-5)
    assert not np.allclose(everything, with_only(cascades.times < now - 60), atol=1e-3)


@pytest.mark.parametrize("live", [False, True])
def test_drawn_candidates_have_the_same_evidence_and_are_drawn_as_often_as_stated(live):
    context = random_world(5)
    extractor, batch = FeatureExtractor(context, live), batch_of(context.cascades.take(np.array([7, 12])))
    sample = extractor.sample(batch, 40_000)
    evidence, facts = extracted(extractor, batch)
    np.testing.assert_allclose(sample.facts, facts, atol=1e-5)
    for row, prefix in enumerate(batch.prefixes.table().numpy()):
        real = sample.corrections[row] > -1e8
        users, first, counts = np.unique(sample.users[row, real], return_index=True, return_counts=True)
        assert set(users) == set(range(USERS)) - set(prefix)
        np.testing.assert_allclose(sample.features[row, real][first], evidence[row, users], atol=1e-5)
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
        samples.append(FeatureExtractor(world, live=False).sample(batch_of(world.cascades), 20))
    torch.set_num_threads(before)
    for first, second in zip(*samples, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-5)


def test_a_shortlist_keeps_the_best_users_and_their_probabilities():
    sizes = ["data.simulation.users=4000", "data.simulation.cascades=1500", "data.simulation.edges=12000"]
    run = small.fit(*sizes, "model.shortlist=256", "model.train_targets=10000", model="evidence")
    test, ids = run.data.splits.test, run.data.dataset.user_ids
    prefixes = [ids[test[m][:3]].tolist() for m in range(30)]
    listed = run.predict_many(prefixes)
    assert run.predict(prefixes[0], top=4000)["probability"].nunique() <= 257
    run.model.settings = run.model.settings.model_copy(update={"shortlist": 0})
    both = run.predict_many(prefixes).merge(listed, on=["cascade", "user"])
    assert len(both) > 0.95 * len(listed)
    np.testing.assert_allclose(both["probability_y"], both["probability_x"], rtol=0.1)


def test_stored_weights_give_a_new_input_zero_weight():
    old, new = (
        CandidateScorer(["a", "b"], ["x", "y"], (8, 4)),
        CandidateScorer(["a", "c", "b"], ["z", "x", "y"], (8, 4)),
    )
    for weight in old.parameters():
        torch.nn.init.normal_(weight)
    features, facts = torch.randn(5, 7, 3), torch.randn(5, 3)
    old.standardise(features[0, :, ::2], facts[:, 1:], torch.ones(4, dtype=torch.bool))
    new.load_state_dict(old.state_dict())
    expected = old(features[..., ::2], old.condition(facts[:, 1:]))
    torch.testing.assert_close(new(features, new.condition(facts)), expected)


def test_new_scales_leave_a_trained_scorer_as_it_was_and_an_amendment_is_linear():
    scorer, used = CandidateScorer(["a", "b", "c"], ["x", "y"], (8, 4)), torch.ones(5, dtype=torch.bool)
    for weight in scorer.parameters():
        torch.nn.init.normal_(weight)
    scorer.standardise(torch.randn(50, 3), 9 * torch.randn(50, 2), used)
    features, facts = 3 * torch.randn(5, 7, 3) + 1, torch.randn(5, 2) + 2
    features[..., 1] = 4  # The new data has no use for this one.

    def relative_logits():
        logits = scorer(features, scorer.condition(facts))
        return logits - logits[:, :1]

    before = relative_logits()
    scorer.standardise(features.flatten(0, 1), facts, used)
    torch.testing.assert_close(relative_logits(), before, atol=1e-3, rtol=1e-3)
    scorer.amend(0.5, torch.tensor([2.0, 7.0, 0.0]))
    expected = 0.5 * before + 2 * (features[..., 0] - features[:, :1, 0])
    torch.testing.assert_close(relative_logits(), expected, atol=1e-3, rtol=1e-3)
