"""Whether a model is any good, and where."""

import json

import numpy as np
import pytest
import small

import dmhant
from dmhant.cli import main


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    events, edges = small.events(users=1200, cascades=900, edges=4000)
    out = tmp_path_factory.mktemp("run")
    return dmhant.fit(
        dmhant.load_dataset(events, edges=edges[::9]),
        model={"name": "evidence", "train_targets": 20_000},
        out=out,
        verbose=False,
    )


def test_a_run_ends_beside_the_best_simple_rule(run):
    dataset = run.data.dataset
    rules = {
        name: dmhant.fit(dataset, model=name, verbose=False)
        for name in ("popularity", "recency", "cascade-knn")
    }
    best = max(
        rules, key=lambda name: sum(v for k, v in rules[name].metrics["valid"]["users"].items() if "@" in k)
    )
    assert run.comparison["rule"] == best
    assert run.comparison["metrics"].items() <= rules[best].metrics["test"]["users"].items()
    assert run.summary().endswith(f"evidence is better than the best simple rule, {best}.")
    assert dmhant.load(run.path).summary() == run.summary()


@pytest.mark.parametrize(
    ("cascades", "words"), [(1500, "is no better than"), (60, "too few targets to tell")]
)
def test_nothing_to_learn_is_never_called_better(cascades, words):
    rng = np.random.default_rng(0)
    log = [rng.permutation(200)[:5] for _ in range(cascades)]
    assert (
        words in dmhant.fit(log, model={"name": "evidence", "train_targets": 5000}, verbose=False).summary()
    )


def test_targets_agree_with_the_metrics_and_with_predictions(run):
    targets, test = run.targets(), run.metrics["test"]["users"]
    assert len(targets) == test["targets"]
    assert (targets["rank"] <= 10).mean() == pytest.approx(test["hits@10"], abs=0.002)
    assert 0 < targets["newcomer"].mean() == test["newcomers"]
    dataset = run.data.dataset
    for target in targets[targets["rank"] <= 50].head(10).itertuples():
        users = dataset.user_ids[dataset.cascades[dataset.cascade_ids.tolist().index(target.cascade)]]
        found = run.predict(users[: target.position], cascade=target.cascade, memory="evaluation", top=50)
        assert (users[target.position], found["user"][target.rank - 1]) == (target.user, target.user)
        assert found["probability"][target.rank - 1] == pytest.approx(target.probability, rel=1e-3)


def test_evaluate_by_kind_of_target(run, capsys):
    assert main(["evaluate", str(run.path), "--by", "--json"]) == 0
    found, targets = json.loads(capsys.readouterr().out), run.targets()
    for groups in found["by"].values():
        assert sum(group["targets"] * group["hits@10"] for group in groups) == pytest.approx(
            len(targets) * found["test"]["users"]["hits@10"]
        )
    assert found["by"]["length"][1]["targets"] == targets["position"].between(2, 3).sum()
    assert found["log_likelihood"] == pytest.approx(np.log(targets["probability"]).mean())
    *known, new = found["calibration"]
    assert sum(row["observed"] for row in known) == (targets["rank"] <= 10).sum()
    assert sum(row["expected"] for row in known) == pytest.approx(
        sum(row["observed"] for row in known), rel=0.25
    )
    assert new["observed"] == targets["newcomer"].sum()
    assert main(["evaluate", str(run.path), "--by", "activity"]) == 0
    out = capsys.readouterr().out
    assert "by user's training events" in out and "Calibration" in out and "in the prefix" not in out


def test_repeated_openings_stand_apart():
    rng = np.random.default_rng(0)
    log = [
        [*("abc" if number % 4 == 0 else rng.permutation(99)[:3]), 100 + number % 7] for number in range(200)
    ]
    run = dmhant.fit(log, model="cascade-knn", overrides=["data.copies=keep"], verbose=False)
    groups = {group["group"]: group["targets"] for group in run.breakdown("opening")["by"]["opening"]}
    assert groups["repeats a training one"] == 3 * (run.targets()["user"] == "b").sum() > 0
