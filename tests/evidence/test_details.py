"""The features of content, rhythm, replies and attributes against plain statements, on a random small log."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dmhant
from dmhant.data.batches import batch_of
from dmhant.data.prepared import Prepared
from dmhant.evidence import features as defined
from dmhant.evidence.extractor import FeatureExtractor
from dmhant.evidence.features import COLUMN

DAY, USERS, CASCADES = 86_400, 12, 40


def random_log(rng):
    rows = []
    for cascade in range(CASCADES):
        users = rng.integers(USERS, size=rng.integers(3, 9))
        times = 1.6e9 + cascade * DAY / 3 + np.cumsum(rng.integers(1, 20_000, len(users)))
        sources = [None] + [f"u{rng.choice(users[:place])}" for place in range(1, len(users))]
        rows += [
            (cascade, f"u{user}", time, source)
            for user, time, source in zip(users, times, sources, strict=True)
        ]
    return pd.DataFrame(rows, columns=["cascade", "user", "time", "source"])


def cases(live, items="text"):
    """For some rows and each candidate: the features found, and all that a statement needs."""
    rng = np.random.default_rng(1)
    log = random_log(rng)
    content = [" ".join(f"w{w}" for w in rng.integers(9, size=4)) for _ in range(CASCADES)]
    content = content if items == "text" else rng.standard_normal((CASCADES, 5))
    people = pd.DataFrame({"user": [f"u{u}" for u in range(USERS)], "team": list("abc") * 4})
    dataset = dmhant.load_dataset(log, items=content, user_features=people, columns={"source": "source"})
    data = Prepared.of(dataset, hold_out=False)
    cascades, ids, extractor = (
        data.context.cascades,
        data.dataset.user_ids,
        FeatureExtractor(data.context, live),
    )
    batch = batch_of(cascades.take(np.arange(20, 26)))
    (listed,) = extractor.shortlists(batch, 0, 0, 0)
    for row, position in enumerate(batch.host_rows):
        key = batch.cascades.keys[batch.cascades.owner[position]]
        prefix, now = cascades[key][: batch.cascades.position[position] + 1], batch.cascades.times[position]
        for user in set(range(USERS)) - set(prefix):
            found = {name: listed.candidates.features[row, user, column] for name, column in COLUMN.items()}
            yield found, data, log, extractor.scale.unit, key, ids[prefix].tolist(), now, user


@pytest.mark.parametrize(("live", "items"), [(True, "text"), (False, "text"), (True, "embedding")])
def test_content(live, items):
    for found, data, _, unit, key, _, now, user in cases(live, items):
        cascades = data.context.cascades
        if items == "text":
            terms, weights = cascades.item_features["terms"], cascades.item_features["weights"]
            vectors = np.stack([((terms == term) * weights).sum(1) for term in np.unique(terms)[1:]], 1)
        else:
            vectors = cascades.item_features["embedding"] - cascades.item_features["embedding"].mean(0)
        vectors = vectors / np.linalg.norm(vectors, axis=1)[:, None]
        cosines, starts = (vectors @ vectors[key]).clip(min=0), cascades.start_times()
        visible = (cascades.keys != key) & ((starts < starts[key]) | (not live))
        own = (cascades.users == user) & (cascades.owner != key) & ((cascades.times < now) | (not live))
        joined, ago = cascades.owner[own], (now - cascades.times[own]) / unit
        for feature in defined.CONTENT:
            likeness = cosines ** (3 if feature.cubed else 1)
            span = feature.weighed_as.rpartition(" ")[2]
            weight = np.exp(-ago.clip(0) / int(span)) * (ago > 0) if span.isdecimal() else np.ones(len(ago))
            lift = (weight @ likeness[joined] / likeness[visible].mean() + 1) / (weight.sum() + 1)
            assert found[feature.name] == pytest.approx(np.log(lift), abs=2e-3)
        assert found["closest item"] == pytest.approx(np.log1p(10 * cosines[joined].max()), abs=1e-3)
        if items == "text":
            holds = np.stack([(terms == term).any(1) for term in terms[key][terms[key] >= 0]], 1)
            share, count, n = (
                (holds[visible].sum(0) + 1) / (visible.sum() + 2),
                holds[joined].sum(0),
                len(joined),
            )
            lifts = np.log((count + 1) / (n * share + 1))
            weighed = np.log((count / share + 30) / (n + 30)) @ weights[key][: len(share)]
            expected = lifts.sum(), lifts.max(initial=0), lifts.min(initial=0), weighed
            assert [found[feature.name] for feature in defined.TERMS] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("live", [True, False])
def test_recent_activity_counts_repeated_events_and_replies_are_dated(live):
    for found, data, log, unit, key, prefix, now, user in cases(live):
        name, cascade = data.dataset.user_ids[user], int(data.dataset.cascade_ids[key])
        times = np.sort(log.time[(log.user == name) & (log.time < now)])[::-1]
        for feature in defined.LATELY:
            if feature.since_root:
                value = 10 * (times >= log.time[log.cascade == cascade].min()).sum()
            else:
                value = sum(1e4 / ((now - times[feature.back - 1 :][:1]) / unit + 0.003))
            assert found[feature.name] == pytest.approx(np.log1p(value) / 2, abs=1e-3)
        past = log[(log.time < now) & (log.cascade != cascade)]
        for feature in defined.REPLIES:
            value = 0
            for back, other in enumerate(prefix[::-1]):
                given, received = (
                    (past.user == name) & (past.source == other),
                    (past.user == other) & (past.source == name),
                )
                ages = (now - past.time[given & feature.given | received & feature.received]) / unit
                counts = other == prefix[0] or not feature.root_only
                value += counts * feature.decay**back * np.exp(-ages / feature.lifetime).sum()
            assert found[feature.name] == pytest.approx(np.log1p(10 * value), abs=1e-3)


def test_rhythm_is_a_users_share_of_an_hour_or_weekday_over_everyones():
    def near(times, moment, weekly):
        if weekly:
            return 1.0 * (times // DAY % 7 == moment // DAY % 7)
        apart = ((times // 900 + 0.5) / 4 - (moment // 3600 + 0.5) + 12) % 24 - 12
        return np.exp(-(apart**2) / 2) / np.sqrt(2 * np.pi)

    for found, data, log, _, _, _, now, user in list(cases(live=True))[::5]:
        times = np.sort(log.time[(log.user == data.dataset.user_ids[user]) & (log.time < now)])
        everyone = log.time[log.time < times[-1]].to_numpy()
        for feature in defined.RHYTHM:
            moment, flat = now + 3600 * feature.hours_ahead, 100 / (7 if feature.weekly else 24)
            usual = (near(everyone, moment, feature.weekly).sum() + flat) / (len(everyone) + 100)
            weights = (1 - 1 / feature.events) ** np.arange(len(times))[::-1]
            share = (weights @ near(times, moment, feature.weekly) / usual + 3) / (weights.sum() + 3)
            assert found[feature.name] == pytest.approx(np.log(share), abs=0.02)


def test_attributes_are_alike_within_a_team():
    for found, data, _, _, _, prefix, _, user in cases(live=True):
        alike = [
            2 if int(other[1:]) % 3 == int(data.dataset.user_ids[user][1:]) % 3 else -1 for other in prefix
        ]
        ours = [found[f"attributes like {whose}"] for whose in ("root", "last", "mean")]
        assert ours == pytest.approx([alike[0], alike[-1], np.mean(alike)], abs=1e-4)


def test_a_live_memory_reads_nothing_from_later_on():
    """Later events, their replies, and the text of later items are all changed."""
    log, texts = random_log(np.random.default_rng(2)), [f"w{key % 5} w{key % 7}" for key in range(CASCADES)]
    data = Prepared.of(dmhant.load_dataset(log, items=texts, columns={"source": "source"}), hold_out=False)
    extractor, whole = FeatureExtractor(data.context, live=True), data.context.memory(live=True)
    batch = batch_of(whole.cascades.take(np.array([20])))
    now = batch.cascades.times[-1]
    past = replace(
        whole,
        cascades=whole.cascades.where(whole.cascades.times < now),
        interactions=whole.interactions[whole.interactions["time"] < now],
    )
    (ours,), (theirs,) = (extractor.shortlists(replace(batch, memory=m), 0, 0, 0) for m in (whole, past))
    assert len(past.cascades) < len(whole.cascades) and len(past.interactions) < len(whole.interactions)
    np.testing.assert_allclose(ours.candidates.features, theirs.candidates.features, atol=1e-4)
    np.testing.assert_allclose(ours.candidates.facts, theirs.candidates.facts, atol=1e-4)
