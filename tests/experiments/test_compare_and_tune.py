import json
from pathlib import Path

import pytest
import torch

import dmhant
from dmhant.cli import main
from dmhant.evaluation.metrics import selection_score
from dmhant.experiments.tune import best_config, space_of, tune
from dmhant.runs import fit
from dmhant.training.config import load_config
from dmhant.util.errors import ConfigError


def test_compare_gives_first_minus_second(capsys):
    first, second = (dmhant.fit("tiny.yaml", out=name, model=name) for name in ("dmhant", "popularity"))
    assert main(["compare", "dmhant", "popularity", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert list(found) == ["users"]
    figure = found["users"]["map@100"]
    expected = first.metrics["test"]["users"]["map@100"] - second.metrics["test"]["users"]["map@100"]
    assert figure["low"] < figure["difference"] == pytest.approx(expected)
    assert figure["difference"] < figure["high"]
    assert main(["compare", "dmhant", "dmhant"]) == 0
    assert capsys.readouterr().out.count("+0.00 (+0.00, +0.00)") == 12


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"overrides": ["data.simulation.seed=1"]}, "different data"),
        ({"overrides": ["data.split=random"]}, "different targets"),
        ({"test": False}, "no test figures"),
    ],
)
def test_compare_refuses(changes, message, capsys):
    dmhant.fit("tiny.yaml", model="popularity", out="a")
    dmhant.fit("tiny.yaml", model="popularity", out="b", **changes)
    assert main(["compare", "a", "b"]) == 2
    assert message in capsys.readouterr().err


def test_tune_picks_on_validation_data_and_continues(tiny, monkeypatch):
    pytest.importorskip("optuna")
    parts, scorer = [], fit.Run.evaluator
    monkeypatch.setattr(
        fit.Run, "evaluator", lambda run, part, *most: parts.append(part) or scorer(run, part, *most)
    )
    given = {"train": {"learning_rate": {"low": "1e-3", "high": "0.1", "log": "true"}}}
    space = space_of(tiny, given | {"model.slices": {"low": 2, "high": 4}, "model.gcn": ["true", "false"]})
    first = tune(tiny, space, 2, "first.yaml", "store")
    trials = tune(tiny, space, 3, "best.yaml", "store")
    assert parts == ["valid"] * 3
    assert all(trial in trials for trial in first)
    assert {"trial": 1, "train.learning_rate": 0.001, "model.slices": 8}.items() <= min(
        trials, key=lambda trial: trial["trial"]
    ).items()
    again = dmhant.fit("best.yaml", test=False)
    assert selection_score(again.metrics["valid"]["users"]) == max(trial["valid"] for trial in trials)


def test_the_second_trial_has_the_published_sizes():
    pytest.importorskip("optuna")
    trials = dmhant.tune(
        "tiny.yaml", model="topo-lstm", trials=2, overrides=["train.epochs=1"], verbose=False
    )
    first, second = trials.sort_values("trial").drop(columns=["trial", "valid"]).to_dict("records")
    assert second == first | {"model.width": 512} != first


def test_a_tuned_config_keeps_growing_steps_unless_its_batch_size_is_new():
    config = load_config("tiny.yaml", model="goden")
    space = space_of(config, {"train.batch_size": [16, 32]})
    assert best_config(config, space, [{"train.batch_size": 16}]) == config
    assert best_config(config, space, [{"train.batch_size": 32}]).train.max_batch_size is None


def test_tuning_the_default_model_changes_the_scorer(tiny):
    pytest.importorskip("optuna")
    config = load_config("tiny.yaml", ["train.epochs=1"], "dmhant-plus")
    space = space_of(config, None)
    assert "model.scorer.learning_rate" in space
    only_rate = {"model.scorer.learning_rate": space["model.scorer.learning_rate"]}
    trials = tune(config, only_rate, 3, "best.yaml", "store")
    assert len({trial["valid"] for trial in trials}) > 1


def test_tune_outlives_failed_trials_and_never_overwrites(write, capsys):
    pytest.importorskip("optuna")
    command = ["tune", "--config", "tiny.yaml", "--trials", "2", "--space"]
    assert main([*command, write("space.yaml", model={"heads": [3]})]) == 0
    assert "model.heads=3: FAILED" in capsys.readouterr().err
    assert load_config("tuned.yaml").model.heads == 2
    Path("tuned.yaml").write_text("mine")
    assert main([*command, "space.yaml"]) == 2
    assert Path("tuned.yaml").read_text() == "mine"


def test_a_trial_that_fills_the_card_fails_alone(tiny, monkeypatch, capsys):
    pytest.importorskip("optuna")
    errors, to = [torch.OutOfMemoryError("CUDA out of memory.")], torch.nn.Module.to

    def full_once(model, device):
        if errors:
            raise errors.pop()
        return to(model, device)

    monkeypatch.setattr(torch.nn.Module, "to", full_once)
    trials = tune(tiny, space_of(tiny, {"model.width": [8]}), 2, "best.yaml", "store")
    assert [trial["trial"] for trial in trials] == [2]
    assert "FAILED. The CUDA card ran out of memory" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"data.max_length": [5, 9]}, "cannot be searched"),
        ({"model.widht": [8]}, "Did you mean 'width'"),
        ({"model.width": "8"}, "list of values"),
        ({"train.learning_rate": {"low": 0, "high": 1, "log": True}}, "above 0 with log"),
    ],
)
def test_mistakes_in_a_space_are_named(tiny, space, message):
    with pytest.raises(ConfigError, match=message):
        space_of(tiny, space)
