"""Studies with several protocols, and the one diagnosis that picks its epoch on test data."""

import pandas as pd
import pytest

import dmhant
from dmhant.data.load import load
from dmhant.evaluation.metrics import selection_score
from dmhant.evaluation.published import published_row
from dmhant.experiments.diagnosis import picked_on_test
from dmhant.experiments.report.tables import protocol_tables
from dmhant.experiments.study import plans_of
from dmhant.experiments.sweep import Sweep
from dmhant.training.config import load_config, read_yaml
from dmhant.util.errors import ConfigError, DataError


def test_each_step_adds_one_habit_and_the_fourth_is_the_benchmarks_config():
    (plan,) = plans_of("protocol", datasets=["android"], models=["dmhant"])
    data = [variant.config.data for variant in plan.variants]
    assert [(d.candidates, d.copies, d.published) for d in data] == [
        ("known", "drop", False),
        ("all", "drop", False),
        ("all", "keep", False),
        ("all", "keep", True),
        ("all", "keep", True),
    ]
    assert data[3].model_dump() == load_config("android").data.model_dump()
    assert [variant.diagnosis for variant in plan.variants] == [False] * 4 + [True]


def test_no_other_study_can_ask_for_the_diagnosis(write):
    assert {plan.name for plan in plans_of("all") if any(v.diagnosis for v in plan.variants)} == {"protocol"}
    study = {"datasets": "tiny.yaml", "protocols": {"mine": {}}, "diagnosis": "mine"}
    with pytest.raises(ConfigError, match="only the shipped `protocol` study"):
        plans_of(write("protocol.yaml", **study))


def test_the_diagnosis_takes_the_same_steps_and_keeps_the_best_epoch_on_test_data():
    config = load_config("tiny.yaml", ["train.epochs=6", "train.learning_rate=0.03"])
    honest, peeking = dmhant.fit(config, verbose=False), picked_on_test(config, load(config.data))
    assert [epoch["loss"] for epoch in peeking.history] == [epoch["loss"] for epoch in honest.history]
    score = selection_score(peeking.metrics["test"]["users"])
    assert score == pytest.approx(max(map(selection_score, peeking.history)))
    assert score >= selection_score(honest.metrics["test"]["users"])
    assert peeking.metrics["valid"] != {"users": peeking.metrics["test"]["users"]}


def test_the_study_keeps_its_diagnosis_apart_from_the_honest_run():
    plans = plans_of("protocol", datasets=["tiny.yaml"], models=["dmhant"], seeds=1)
    (results,) = Sweep(plans, "store", "out").run(jobs=0)
    rows = results["rows"]
    assert len({row["runs"][0]["key"] for row in rows}) == len({row["contest"] for row in rows}) == 5
    (table,) = protocol_tables(rows)
    assert [line[0] for line in table.rows] == list(plans[0].study.protocols)
    assert "a diagnosis" in table.rows[-1][0]
    shown = [float(line[1]) / 100 for line in table.rows]
    assert shown[2] == pytest.approx(rows[2]["test"]["users"]["hits@10"]["mean"], abs=1e-4)
    assert shown[3] == pytest.approx(rows[3]["test"]["published"]["hits@10"]["mean"], abs=1e-4)


def test_sieves_table_stands_beside_its_protocol_alone():
    (plan,) = plans_of("recent", datasets=["android"], models=["sieve"])
    strict, stated = (published_row(variant.config.data, "sieve") for variant in plan.variants)
    assert strict is None and (stated["hits@10"], stated["map@10"]) == (15.32, 8.14)
    assert published_row(load_config("android").data, "sieve") is None
    assert published_row(plan.variants[1].config.data, "dmhant") is None


def test_short_cascades_take_no_part_in_the_split():
    data = read_yaml("small.yaml")["data"] | {"split": "random", "min_length": 5}
    run = dmhant.fit(data=data, model="popularity", verbose=False)
    lengths = run.data.dataset.cascades.lengths
    assert sum(map(len, run.data.splits.parts())) == (lengths >= 5).sum() < len(lengths)
    assert run.data.dataset.counts["short_cascades"] == ((lengths > 1) & (lengths < 5)).sum()


def test_the_time_split_cannot_go_by_final_sizes():
    events = pd.DataFrame({"cascade": [1, 1, 2, 2], "user": list("abab"), "time": [1, 2, 3, 4]})
    with pytest.raises(DataError, match="lies in the future"):
        dmhant.load_dataset(events, clock="absolute", min_length=3)
