"""The scripts and pages that go with the comparison methods."""

import json

import benchmark_models
import cascade_rnn
import pytest
import tune_methods

import dmhant
from dmhant.data.load import load
from dmhant.data.splits import split
from dmhant.models.registry import spec_of
from dmhant.training.config import load_config


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    folder = tmp_path / "datasets" / "mine"
    folder.mkdir(parents=True)
    lines = [
        f"{n % 9} " + " ".join(f"{(n + k) % 9} {100 * n + k}" for k in range(1, 6)) for n in range(1, 26)
    ]
    (folder / "train.txt").write_text("\n".join(lines[:20]))
    (folder / "test.txt").write_text("\n".join(lines[20:]))
    (folder / "graph.txt").write_text("\n".join(f"{n} {(n + 1) % 9}" for n in range(9)))
    monkeypatch.chdir(tmp_path)


def test_the_cascade_rnn_script_takes_the_eight_flags(own_folder, capsys):
    flags = (
        "--dataname mine --learning_rate 0.05 --regularization_scale 0.002 --epochs 3 --batch_size 4 "
        "--hidden_dim 7 --max_steps 2 --early_stopping 5"
    )
    assert cascade_rnn.main(flags.split()) == 0
    assert "Hits@100" in capsys.readouterr().out
    run = dmhant.load("runs/mine-cascade-rnn")
    train, model = run.config.train, run.config.model
    assert (train.learning_rate, train.epochs, train.batch_size, train.patience) == (0.05, 3, 4, 5)
    assert (model.penalty, model.width, run.metrics["test"]["users"]["targets"]) == (0.002, 7, 5 * 2)


def test_the_cascade_rnn_script_explains_mistakes(own_folder, capsys):
    assert cascade_rnn.main(["--dataname", "other"]) == 2
    assert "other" in capsys.readouterr().err
    assert cascade_rnn.main(["--dataname", "mine", "--learning_rate", "0"]) == 2
    assert "learning_rate" in capsys.readouterr().err


def test_the_cascade_rnn_scripts_defaults_are_the_shipped_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cascade_rnn.cli, "main", lambda words: load_config(None, words[3:], words[2]))
    script, shipped = cascade_rnn.main([]), load_config("twitter-cascade-rnn")
    assert (script.model, script.train) == (shipped.model, shipped.train)
    assert (script.data.path, script.data.max_length) == ("twitter", shipped.data.max_length)


def test_the_cascade_rnn_config_has_the_write_ups_targets(benchmarks):
    assert split(load(load_config("twitter-cascade-rnn").data)).test.n_targets == 1675


@pytest.mark.parametrize("name", tune_methods.METHODS)
def test_defaults_won_a_recorded_search_that_tried_the_published_sizes(name):
    trials = json.loads((tune_methods.RECORDS / f"{name}.json").read_text())
    *tried, best = (
        load_config("twitter", tune_methods.overrides_of(name, trial), name)
        for trial in (*trials, tune_methods.winner(name, trials))
    )
    assert len(tried) >= 16
    assert any(load_config(config, spec_of(name).published_sizes) == config for config in tried)
    assert best == load_config("twitter", model=name)


def test_the_benchmark_times_the_models_beside_dmhant(tmp_path):
    config, out = tmp_path / "tiny.yaml", tmp_path / "seconds.json"
    config.write_text(
        "data: {path: simulated, simulation: {users: 60, cascades: 100, edges: 200, communities: 3}}"
    )
    benchmark_models.main(["ndm", "ic-sb", "--config", str(config), "--cascades", "40", "--out", str(out)])
    steps = {row["model"]: row["steps timed"] for row in json.loads(out.read_text())["seconds"]}
    batches = {name: -(-40 // load_config(model=name).train.batch_size) for name in ("dmhant", "ndm")}
    assert steps == batches | {"ic-sb": 0}
    equal = ["--set", "train.batch_size=8", "--config", str(config), "--cascades", "40", "--out", str(out)]
    benchmark_models.main(["ndm", *equal])
    assert [row["steps timed"] for row in json.loads(out.read_text())["seconds"]] == [5, 5]
