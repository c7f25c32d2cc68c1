"""A run of each model that a release stored opens whole, and scores as it did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from store_release import FIXTURES, other_answers, predicted

import dmhant

FOLDER = FIXTURES / "format-1"
RUNS_BY_FORMAT = {1: 19, 2: 29}
PREDICTIONS = {
    f"format-{format}/{name}": chances
    for format in RUNS_BY_FORMAT
    for name, chances in json.loads((FIXTURES / f"format-{format}" / "predictions.json").read_text()).items()
}
ANSWERS = json.loads((FIXTURES / "format-2" / "answers.json").read_text())
every_format = pytest.mark.parametrize("format", RUNS_BY_FORMAT)


@every_format
def test_every_released_model_has_a_run(format):
    assert sum(name.startswith(f"format-{format}/") for name in PREDICTIONS) == RUNS_BY_FORMAT[format]


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_released_run_scores_as_it_did(name, tmp_path):
    run = dmhant.load(FIXTURES / name, "cpu")
    assert list(predicted(run)) == list(PREDICTIONS[name])
    assert predicted(run) == pytest.approx(PREDICTIONS[name], abs=2e-5)
    metrics, ranks = run.scored()
    for part in ("valid", "test"):
        assert metrics[part]["users"] == pytest.approx(run.metrics[part]["users"])
    assert np.array_equal(ranks["users"], run.ranks["users"])
    again = dmhant.load(run.save(tmp_path / "run").path, "cpu")
    assert (again.config, again.history, predicted(again)) == (run.config, run.history, predicted(run))


@pytest.mark.parametrize("name", ANSWERS)
def test_a_released_run_reads_text_forecasts_and_picks_seeds_as_it_did(name):
    found = other_answers(dmhant.load(FIXTURES / "format-2" / name, "cpu"))
    for question, answer in ANSWERS[name].items():
        assert found[question] == pytest.approx(answer, abs=1e-4), question


def test_a_released_run_takes_updates_and_keeps_its_protocol(tmp_path):
    run = dmhant.load(FOLDER / "dmhant-plus", "cpu")
    data = run.config.data
    assert (data.candidates, data.ties, data.copies, data.cascade_edges) == ("all", "listed", "keep", "keep")
    run.update({"today": [("a1", 1700800000), ("stranger", 1700800050)]}, out=tmp_path / "new")
    assert "stranger" in set(dmhant.load(tmp_path / "new").predict(["a1"], top=1000)["user"])


@pytest.mark.parametrize(("name", "done"), [("stopped-in-the-scorer", 1), ("stopped-in-the-network", 4)])
@every_format
def test_an_unfinished_released_run_predicts_and_resumes(format, name, done, tmp_path):
    folder = Path(shutil.copytree(FIXTURES / f"format-{format}" / name, tmp_path / "run"))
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
