"""Each evaluation rule: without it, data with nothing to learn flatters; honest data is left alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import small
import torch

import dmhant
from dmhant import nn
from dmhant.data.batches import batch_of, network_view
from dmhant.data.cascades import Cascades
from dmhant.data.context import Context
from dmhant.data.prepared import Prepared
from dmhant.models import MODELS, SequenceModel, register

START = 1_700_000_000


def fit(data, model="evidence", **settings):
    return dmhant.fit(data, model=model, verbose=False, **settings)


def hits(run, k=10):
    return run.metrics["test"]["users"][f"hits@{k}"]


def random_log(cascades=300, users=400, length=6, seed=0):
    """Anyone joins anything, at any time."""
    rng = np.random.default_rng(seed)
    starts = START + 3000 * np.arange(cascades)
    return {
        f"c{number}": list(
            zip(
                map(str, rng.permutation(users)[:length]),
                (start + rng.integers(1, 900, length).cumsum()).tolist(),
                strict=True,
            )
        )
        for number, start in enumerate(starts)
    }


def from_root(log):
    return {key: [(user, time - events[0][1]) for user, time in events] for key, events in log.items()}


# 1. Candidates are known users.


def test_future_users_are_no_candidates():
    log = {
        key: [(f"{key}-{user}", time) for user, time in events]
        for key, events in random_log(200, length=5).items()
    }
    flattered, honest = (fit(dmhant.load_dataset(log, candidates=rule)) for rule in ("all", "known"))
    assert hits(flattered, 100) > 0.8
    assert (hits(honest, 100), honest.metrics["test"]["users"]["newcomers"]) == (0, 1)
    assert honest.predict(["c1-1"])["someone_new"][0] > 0.95
    assert "Newcomers are 100.0% of the test targets" in honest.summary()


def test_who_is_known_at_each_target():
    log = random_log(100, users=10, length=3)
    end = log["c99"][-1][1]
    log["lone"] = [("seen", end + 1)]
    log["last"] = [
        ("1", end + 2),
        ("seen", end + 3),
        ("friend", end + 4),
        ("unseen", end + 5),
        ("tied", end + 7),
    ]
    log["other"] = [("tied", end + 5), ("unseen", end + 6)]
    targets = fit(dmhant.load_dataset(log, edges=[("friend", "1")]), "popularity").targets()
    assert targets[targets["newcomer"]][["cascade", "user"]].to_numpy().tolist() == [
        ["last", "unseen"], ["last", "tied"], ["other", "unseen"],
    ]  # fmt: skip


def test_a_graph_cut_down_to_those_who_join_makes_no_future_user_known():
    log = random_log(100, users=10, length=3)
    log["last"] = [("1", START + 10**6), ("friend", START + 10**6 + 1)]
    dataset = dmhant.load_dataset(log, edges=[("friend", "1"), ("idle", "1"), ("2", "1")], users="cascades")
    run = fit(dataset, "popularity")
    assert run.targets().query("newcomer")["user"].tolist() == ["friend"]
    assert run.data.context.edges.shape[1] == 1


def test_where_everyone_is_known_the_rule_changes_nothing():
    runs = [
        fit(dmhant.load_dataset(random_log(users=40), candidates=rule), "dmhant", train={"epochs": 2})
        for rule in ("all", "known")
    ]
    assert np.array_equal(*(run.ranks["users"] for run in runs))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("model", ["dmhant-plus", "dmhant", "recency", "popularity", "cascade-knn"])
def test_events_after_the_test_period_change_no_earlier_rank(model, seed, tmp_path):
    rng, log = np.random.default_rng(seed), random_log(130, users=300, seed=seed)
    lines = [" ".join(f"{user},{time}" for user, time in events) for events in log.values()]
    later = [
        " ".join(f"{user},{START + 10**6 + 100 * n + k}" for k, user in enumerate(rng.permutation(450)[:6]))
        for n in range(20)
    ]
    extended = [
        f"{line} new{n},{START + 2 * 10**6 + n}" if n % 2 else line for n, line in enumerate(lines[110:])
    ]
    tables = []
    for test in (lines[110:], extended + later):
        for name, part in {"cascade": lines[:90], "cascadevalid": lines[90:110], "cascadetest": test}.items():
            (tmp_path / f"{name}.txt").write_text("\n".join(part))
        live = {} if model == "dmhant" else {"live": True}
        run = fit(
            dmhant.load_dataset(tmp_path, edges=[(k, k + 1) for k in range(50)]),
            {"name": model, **live},
            train={"epochs": 2},
        )
        tables.append(run.targets().query(f"time < {START + 10**6}").reset_index(drop=True))
    assert 0 < tables[0]["newcomer"].mean() < 0.5
    pd.testing.assert_frame_equal(*tables, rtol=1e-4)


# 3. An event counts once.


def with_retagged_posts(log, rng):
    """Every cascade stands a second time under another root."""
    return log | {
        f"{key}-tag": [(f"r{rng.integers(40)}", events[0][1] - rng.integers(1, 500)), *events]
        for key, events in log.items()
    }


@pytest.mark.parametrize("clock", ["absolute", "relative"])
def test_copies_are_dropped(clock):
    log = with_retagged_posts(random_log(), np.random.default_rng(0))
    log = log if clock == "absolute" else from_root(log)
    flattered, honest = (
        fit(dmhant.load_dataset(log, split="random", copies=rule), "cascade-knn") for rule in ("keep", "drop")
    )
    assert hits(flattered) > 0.5 > 0.1 > hits(honest)
    assert 300 * 5 <= honest.data.findings["copied_events"] <= 300 * 6 + 30


def test_the_copy_in_the_earliest_part_is_kept_and_the_time_split_keeps_all():
    log = with_retagged_posts(random_log(), np.random.default_rng(0))
    kept, dropped = (
        Prepared.of(dmhant.load_dataset(log, split="random", copies=rule)) for rule in ("keep", "drop")
    )
    assert set(kept.splits.train.times) == set(dropped.splits.train.times)
    assert not set(dropped.splits.train.times) & set(dropped.splits.test.times[dropped.splits.test.is_target])
    assert not Prepared.of(dmhant.load_dataset(log)).findings


@pytest.mark.parametrize("clock", ["absolute", "relative"])
@pytest.mark.parametrize("tick", [1, 600, 86_400])
def test_habits_and_chance_matches_are_no_copies(clock, tick):
    log = random_log(users=30)
    for key in list(log)[::5]:
        log[key] = [(user, time) for user, (_, time) in zip("abcdef", log[key], strict=True)]
    log = {key: [(user, time // tick * tick) for user, time in events] for key, events in log.items()}
    data = Prepared.of(dmhant.load_dataset(log if clock == "absolute" else from_root(log), split="random"))
    assert data.findings["copied_events"] == 0


def test_identical_cascades_without_times_go_to_one_side():
    cascades = [[user for user, _ in events] for events in random_log(200).values()] * 3
    flattered, honest = (
        fit(dmhant.load_dataset(cascades, copies=rule), "cascade-knn") for rule in ("keep", "drop")
    )
    assert hits(flattered) > 0.8 > 0.1 > hits(honest)
    assert [len(part) for part in honest.data.splits.parts()] == [480, 60, 60]
    distinct = (Prepared.of(dmhant.load_dataset(cascades[:200], copies=rule)) for rule in ("keep", "drop"))
    assert np.array_equal(*(data.splits.test.keys for data in distinct))


# 4. A graph made from the cascades is not a friendship graph.

MADE_OF = {
    "neighbours": lambda users: zip(users[1:], users, strict=False),
    "roots": lambda users: ((user, users[0]) for user in users[1:]),
    "members": lambda users: ((a, b) for a in users for b in users if a < b),
}


@pytest.mark.parametrize("kind", MADE_OF)
def test_a_graph_made_from_the_cascades_keeps_only_what_training_shows(kind):
    log = random_log(users=300)
    edges = [edge for events in log.values() for edge in MADE_OF[kind]([user for user, _ in events])]
    flattered, honest = (
        fit(dmhant.load_dataset(log, edges=edges, cascade_edges=rule)) for rule in ("keep", "past")
    )
    assert hits(flattered) > 0.2 > 0.1 > hits(honest)
    assert honest.data.findings["future_edges"] == pytest.approx(0.2 * len(edges), rel=0.25)
    assert "seems made from the cascades" in honest.data.notes()[0]


def test_friendships_are_left_alone():
    dataset = dmhant.load_dataset("simulated")
    assert Prepared.of(dataset).context.edges.shape == dataset.edges.shape


@pytest.mark.parametrize(("name", "targets"), [("douban", 5428), ("twitter", 1662)])
def test_honest_benchmarks_lose_no_event_and_no_edge(benchmarks, name, targets):
    dataset = dmhant.load_dataset(name)
    data = Prepared.of(dataset)
    assert (data.splits.test.n_targets, data.context.edges.shape) == (targets, dataset.edges.shape)
    assert not any(data.findings.values())


@pytest.mark.parametrize(("name", "targets"), [("android", 707), ("christianity", 253)])
def test_the_copies_in_the_stack_exchange_benchmarks_are_found(benchmarks, name, targets):
    assert Prepared.of(dmhant.load_dataset(name)).splits.test.n_targets == pytest.approx(targets, rel=0.05)


# 5. Rivals get the same memory.


@pytest.mark.parametrize("model", ["popularity", "recency", "cascade-knn"])
def test_simple_rules_are_live_under_the_time_split(model):
    log = random_log(users=100)
    for number in range(245, 300):  # A pair who are everywhere, but only after training
        log[f"c{number}"][:2] = [
            (user, time) for user, (_, time) in zip("ab", log[f"c{number}"], strict=False)
        ]
    runs = [fit(dmhant.load_dataset(log), {"name": model, "live": live}) for live in (None, False)]
    live, frozen = (run.targets().query("user == 'b'")["rank"].max() for run in runs)
    assert live <= 10 < frozen
    assert "live memory" in runs[0].summary() and "frozen memory" in runs[1].summary()


@pytest.mark.parametrize("model", ["popularity", "recency", "cascade-knn"])
def test_a_live_rule_is_the_frozen_one_on_the_earlier_events(model):
    run = fit(dmhant.load_dataset(small.events()[0]), model)
    memory, batch = run.data.memory("test", True), run.evaluator("test").batches[0]
    with run.scoring() as scores:
        live = batch.prefixes.mask(torch.cat(list(scores(batch))))
        for row, now in enumerate(batch.cascades.times[batch.host_rows]):
            past = replace(memory, cascades=memory.cascades.where(memory.cascades.times < now), live=False)
            alone = replace(batch, memory=past).only(np.arange(len(live)) == row)
            torch.testing.assert_close(alone.prefixes.mask(next(iter(scores(alone))))[0], live[row])


def test_recency_by_hand_and_its_lifetime_from_validation():
    log = random_log(users=20)
    run, now = fit(dmhant.load_dataset(log), {"name": "recency", "lifetime": 5000}), START + 400_000
    found = run.predict(["3"], [now], top=20).set_index("user")["probability"]
    events = pd.DataFrame([event for events in log.values() for event in events], columns=["user", "time"])
    earlier = events[(events["time"] < now) & (events["user"] != "3")]
    weights = np.exp((earlier["time"] - now) / 5000).groupby(earlier["user"]).sum()
    np.testing.assert_allclose(found / found.sum(), weights[found.index] / weights.sum(), rtol=1e-3)
    shifts = {
        key: [(f"{int(key[1:]) // 10}-{user}", time) for user, time in events] for key, events in log.items()
    }
    assert fit(dmhant.load_dataset(shifts), "recency").model.lifetime < 30 * 3000


# 6. Long cascades count whole.


@pytest.mark.parametrize(("max_length", "events"), [(None, 4800), (20, 1820)])
def test_the_time_split_counts_the_events_that_remain(max_length, events):
    log = random_log() | {"viral": [(f"v{k}", START + 50_000 + k) for k in range(3000)]}
    splits = Prepared.of(dmhant.load_dataset(log, max_length=max_length)).splits
    assert len(splits.train.users) == pytest.approx(0.8 * events, abs=2)
    assert sum(part.n_targets for part in splits.parts()) == events - 301


def test_a_network_reads_a_window_of_the_latest_known_users():
    cascades = Cascades.of([[9, 8, 0, 1], range(8)])
    view, source = network_view(
        batch_of(cascades), Context(8, np.zeros((2, 0), int), cascades, max_length=5, uncut=True)
    )
    read = [
        view.users[view.prefixes.starts[row] : view.prefixes.stops[row]].tolist() if row >= 0 else None
        for row in source
    ]
    assert read == [None, None, [0], [0], [0, 1], [0, 1, 2], [0, 1, 2, 3], [2, 3, 4], [2, 3, 4, 5], [4, 5, 6]]


# 7. Every model is checked for causality.


class Peeking(SequenceModel):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.users, self.output = torch.nn.Embedding(context.n_users, 4), nn.Output(4, context.class_counts)

    def encode(self, batch):
        return self.users(batch.users) + 10 * self.peek(batch).float()


LEAKS = {
    "next user": lambda model, batch: model.users(batch.users.roll(-1)),
    "target": lambda model, batch: model.users(batch.users.index_copy(0, batch.rows, batch.targets)),
    "next time": lambda model, batch: (batch.times.roll(-1) - batch.times).abs().log1p()[:, None],
    "length": lambda model, batch: batch.offsets.diff()[batch.cascade, None],
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_model_that_reads_later_events_gets_no_figures(leak, monkeypatch, tmp_path):
    monkeypatch.setattr(Peeking, "peek", LEAKS[leak], raising=False)
    monkeypatch.setitem(MODELS, "peeking", None)
    register("peeking", Peeking, epochs=1)
    with pytest.raises(dmhant.TrainingError, match="peeking is not causal"):
        fit(dmhant.load_dataset(random_log(users=40)), "peeking", out=tmp_path)
    assert not (tmp_path / "metrics.json").exists()
