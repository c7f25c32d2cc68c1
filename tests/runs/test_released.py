"""A run of each model that a release stored opens whole, and scores as it did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dmhant

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-1"
PREDICTIONS = json.loads((FOLDER / "predictions.json").read_text())


def predicted(run):
    found = run.predict(["a1", "a2"], [1700700000, 1700700100], top=5, cascade="new", memory="evaluation")
    return dict(zip(found["user"], found["probability"], strict=True))


def test_every_released_model_has_a_run():
    assert len(PREDICTIONS) == 19


@pytest.mark.parametrize("name", PREDICTIONS)
def test_format_1(name, tmp_path):
    run = dmhant.load(FOLDER / name, "cpu")
    assert list(predicted(run)) == list(PREDICTIONS[name])
    assert predicted(run) == pytest.approx(PREDICTIONS[name], abs=2e-5)
    metrics, ranks = run.scored()
    for part in ("valid", "test"):
        assert metrics[part]["users"] == pytest.approx(run.metrics[part]["users"])
    assert np.array_equal(ranks["users"], run.ranks["users"])
    again = dmhant.load(run.save(tmp_path / "run").path, "cpu")
    assert (again.config, again.history, predicted(again)) == (run.config, run.history, predicted(run))


def test_a_released_run_takes_updates_and_keeps_its_protocol(tmp_path):
    run = dmhant.load(FOLDER / "dmhant-plus", "cpu")
    data = run.config.data
    assert (data.candidates, data.ties, data.copies, data.cascade_edges) == ("all", "listed", "keep", "keep")
    run.update({"today": [("a1", 1700800000), ("stranger", 1700800050)]}, out=tmp_path / "new")
    assert "stranger" in set(dmhant.load(tmp_path / "new").predict(["a1"], top=1000)["user"])


@pytest.mark.parametrize(("name", "done"), [("stopped-in-the-scorer", 1), ("stopped-in-the-network", 4)])
def test_an_unfinished_released_run_predicts_and_resumes(name, done, tmp_path):
    folder = Path(shutil.copytree(FOLDER / name, tmp_path / "run"))
    before = dmhant.load(folder, "cpu")
    assert len(before.history) == done and len(predicted(before)) == 5
    run = dmhant.fit(out=folder, resume=True, verbose=False)
    assert run.history[:done] == before.history
    assert [record["stage"] for record in run.history] == ["evidence"] * 3 + ["network"] * 3
    assert run.history[done]["loss"] < run.history[done - 1]["loss"]
    assert predicted(dmhant.load(folder, "cpu")) == predicted(run)


def test_loading_leaves_the_folder_as_it_is(tmp_path):
    folder = Path(shutil.copytree(FOLDER / "evidence", tmp_path / "run"))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    dmhant.load(folder).evaluate()
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
