"""What every registered model must do. A model that joins the table is tested without a change here."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

import dmhant
from dmhant.data.batches import batch_of, query_batch
from dmhant.data.cascades import Cascades
from dmhant.models import MODELS, spec_of
from dmhant.training.settings import TrainSettings
from dmhant.training.trainer import Trainer

GROUPS, SIZE, CASCADES, MAX_LENGTH = 12, 8, 180, 12
NEED_A_GRAPH = {"cascade-rnn", "deep-walk"}
COUNTING = {"popularity", "recency", "cascade-knn", "ic-sb"}
PUBLIC = {
    "dmhant", "dmhant-plus", "evidence", "cascade-rnn", "popularity", "cascade-knn", "deep-diffuse", "ndm",
    "forest", "inf-vae", "dyhgcn", "ce-gcn", "h-diffu", "ms-hgat", "topo-lstm", "deep-cas", "deep-walk",
    "embedded-ic", "ic-sb", "recency", "sasrec", "disen-idp", "rot-diff", "minds", "goden", "pmrca",
    "sieve",
}  # fmt: skip
# Each model takes those that it has. `size_from` brings FOREST's second loss into so short a run.
SMALL = {
    "width": 16, "heads": 2, "slices": 3, "dropout": 0.1, "spread": 0.3, "penalty": 1e-5, "pretraining": 3,
    "walks": 10, "size_from": 4,
}  # fmt: skip
QUICK = {"epochs": 5, "batch_size": 16, "learning_rate": 0.03, "schedule": "constant", "weight_decay": 0}
OWN_PACE = {
    "deep-diffuse": {"epochs": 16, "learning_rate": 0.01, "width": 64},
    "ce-gcn": {"epochs": 12, "learning_rate": 0.01},
    "topo-lstm": {"epochs": 10},
    "minds": {"epochs": 9},
    "sieve": {"epochs": 7},
    "ndm": {"epochs": 10, "weight_decay": 2, "dropout": 0.3},
}

every_model = pytest.mark.parametrize("name", list(MODELS))


def planted(graph=True, timed=True, other_test_users=False, split="start"):
    """Equally active users in groups of friends; a cascade stays in one group."""
    rng = np.random.default_rng(0)
    users, times = [], []
    for number in range(CASCADES):
        members = number % GROUPS * SIZE + rng.permutation(SIZE)[: rng.integers(3, SIZE)]
        if other_test_users and number >= CASCADES * 0.9:
            members = (members * 7 + 3) % (GROUPS * SIZE)
        users.append([f"u{user:02}" for user in members])
        times.append((1000 + 100 * number + rng.integers(1, 60, len(members)).cumsum()).tolist())
    pairs = [(a, b) for a in range(GROUPS * SIZE) for b in range(a // SIZE * SIZE, a)]
    edges = [(f"u{a:02}", f"u{b:02}") for a, b in pairs] if graph else None
    split = split if timed else "random"
    return dmhant.load_dataset(
        users,
        times=times if timed else None,
        edges=edges,
        split=split,
        max_length=MAX_LENGTH,
        published=timed,
    )


def fit(name, data, train=(), device="cpu", **options):
    wanted = SMALL | QUICK | OWN_PACE.get(name, {}) | dict(train) | {"name": name}
    settings = spec_of(name).settings
    model = {
        k: v
        for k, v in wanted.items()
        if k in settings.model_fields or settings.full_key(f"model.{k}").startswith("model.network")
    }
    train = {key: value for key, value in wanted.items() if key in TrainSettings.model_fields}
    return dmhant.fit(data, model=model, train=train, device=device, verbose=False, **options)


@cache
def trained(name):
    return fit(name, planted())


def scores(run, batch):
    with run.scoring() as scores_of:
        return torch.cat(list(scores_of(batch)))


def on_test_part(run, like=None):
    return scores(run, batch_of((like or run).data.splits.test, run.data.context, run.device))


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def assert_learned(name, run, least):
    """A target's group has at most 7 users left, so knowing the group gives 1; chance is about 0.11."""
    hits = run.metrics["test"]["users"]["hits@10"]
    assert hits < 0.25 if name in ("popularity", "recency") else hits > least, hits


def test_every_public_name_is_registered():
    assert PUBLIC - set(MODELS) == set()


@every_model
def test_learns_what_popularity_cannot(name):
    assert_learned(name, trained(name), 0.7)


@every_model
def test_all_but_the_counting_models_score_the_end_symbol(name):
    assert ("published" in trained(name).metrics["test"]) == (name not in COUNTING)


@every_model
def test_a_score_depends_on_neither_later_events_nor_the_rest_of_the_batch(name):
    run = trained(name)
    test = run.data.splits.test.take(np.arange(5))
    batch = batch_of(test)
    together = scores(run, batch)
    for row, position in enumerate(batch.host_rows):
        owner, size = batch.cascades.owner[[position]], batch.cascades.position[[position]] + 1
        alone = scores(run, replace(query_batch(test.take(owner, size)), is_query=False))
        assert_close(alone[0], together[row])


@every_model
def test_a_score_does_not_know_its_target(name):
    run = trained(name)
    test = run.data.splits.test
    users, times, last = test.users.copy(), test.times.copy(), test.offsets[1:] - 1
    users[last], times[last] = (users[last] + SIZE) % (GROUPS * SIZE), times[last] + 5000
    assert_close(scores(run, batch_of(replace(test, users=users, times=times))), scores(run, batch_of(test)))


@every_model
def test_the_same_seed_gives_the_same_model_whatever_the_test_cascades(name):
    run, twin = trained(name), fit(name, planted(other_test_users=True))
    assert not np.array_equal(run.data.splits.test.users, twin.data.splits.test.users)
    assert twin.metrics["valid"] == run.metrics["valid"]
    assert torch.equal(on_test_part(twin, like=run), on_test_part(run))


@every_model
def test_the_prefix_is_never_returned(name):
    prefix = ["u03", "u01", "u06"]
    table = trained(name).predict(prefix, [9000, 9010, 9030], top=GROUPS * SIZE)
    assert len(table) and table.user.is_unique and not set(prefix) & set(table.user)
    assert table.probability.is_monotonic_decreasing and 0 < table.probability.sum() < 1.001


@every_model
def test_scores_a_prefix_that_is_long_or_untimed(name):
    run = trained(name)
    block = scores(run, query_batch(Cascades.of([[5], list(range(3 * MAX_LENGTH))])))
    assert len(block) == 2 and not block.isnan().any() and block.max(1).values.isfinite().all()


@every_model
def test_takes_unknown_users_in_a_prefix(name, capsys):
    run = trained(name)
    found = run.predict_many(
        [["u03", "stranger", "u01"], ["stranger"], ["u10", "other"], ["other", "u20"]], top=3
    )
    assert found.groupby("cascade").size().tolist() == [3] * 4
    assert "does not know the user 'other'" in capsys.readouterr().err
    if name not in ("popularity", "recency"):
        groups = found["user"].str[1:].astype(int) // SIZE
        assert [(groups[found["cascade"] == key] == group).any() for key, group in (("0", 0), ("2", 1))] == [
            True
        ] * 2


@every_model
def test_threads_get_the_serial_answers(name):
    run = trained(name)
    asked = [([f"u{k:02}", f"u{k + 1:02}"], ("all", "evaluation")[k % 2]) for k in range(24)]

    def answer(question):
        return run.predict(question[0], memory=question[1])

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(answer, asked))
    assert all(found.equals(answer(question)) for found, question in zip(together, asked, strict=True))


@every_model
def test_long_cascades_and_newcomers_under_the_defaults(name):
    """Networks read a window of a cascade that is longer than their table of positions."""
    rng = np.random.default_rng(0)
    lengths = [260 if number % 12 == 6 else 4 for number in range(48)]
    users = [rng.permutation(280 + 2 * number)[:length] for number, length in enumerate(lengths)]
    times = [1000 * number + np.arange(length) for number, length in enumerate(lengths)]
    data = dmhant.load_dataset(users, times=times, edges=[(k, k + 1) for k in range(100)])
    test = fit(name, data, {"epochs": 1, "walks": 2}).metrics["test"]["users"]
    assert test["targets"] > 100 and 0 < test["newcomers"] < 0.5 and test["hits@100"] > 0


@every_model
def test_saves_and_loads_to_the_same_scores(name, tmp_path):
    run = trained(name)
    loaded = dmhant.load(run.save(tmp_path / "run").path, "cpu")
    assert torch.equal(on_test_part(loaded), on_test_part(run))


@every_model
def test_resumes_to_the_same_scores(name, tmp_path, monkeypatch):
    run, epoch = trained(name), Trainer.train_epoch
    stop_at = min(run.history[-1]["epoch"] - 1, 2)

    def interrupted(trainer):
        if trainer.epoch == stop_at:
            raise KeyboardInterrupt
        return epoch(trainer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "train_epoch", interrupted)
        fit(name, planted(), out=tmp_path / "run")
    resumed = fit(name, planted(), out=tmp_path / "run", resume=True)
    assert [record["loss"] for record in resumed.history] == [record["loss"] for record in run.history]
    assert torch.equal(on_test_part(resumed), on_test_part(run))


@every_model
@pytest.mark.parametrize("missing", ["graph", "timed"])
def test_works_or_explains_without_a_graph_or_times(name, missing):
    data = planted(**{missing: False})
    if missing == "graph" and name in NEED_A_GRAPH:
        with pytest.raises(dmhant.DataError, match=f"{name} .* friendship graph.*data.edges"):
            fit(name, data)
    else:
        run = fit(name, data)
        assert_learned(name, run, 0.3)
        assert len(run.predict(["u10", "u11"], top=3)) == 3


@every_model
def test_trains_with_the_approximations_for_large_data(name):
    run = fit(name, planted(), {"negatives": 48, "graph_every": 2})
    assert_learned(name, run, 0.3)


@every_model
def test_trains_under_the_time_split(name):
    assert_learned(name, fit(name, planted(split="time")), 0.3)


@pytest.mark.gpu
@every_model
def test_trains_and_scores_on_cuda(name, tmp_path):
    run = fit(name, planted(), device="cuda", out=tmp_path / "run")
    assert_learned(name, run, 0.6)
    on_cpu = on_test_part(dmhant.load(tmp_path / "run", "cpu"))
    torch.testing.assert_close(on_test_part(run).cpu(), on_cpu, atol=1e-2, rtol=1e-2)
