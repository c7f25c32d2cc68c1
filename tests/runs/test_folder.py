import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import small
import torch

import dmhant
from dmhant import RunError
from dmhant.runs.folder import RunFolder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return small.fit("data.published=true", out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def copy(finished, tmp_path):
    return Path(shutil.copytree(finished.path, tmp_path / "moved"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def test_a_moved_run_opens_whole(finished, copy):
    run = dmhant.load(copy)
    assert (
        run.metrics == run.evaluate() == finished.metrics == json.loads((copy / "metrics.json").read_text())
    )
    assert (run.history, run.config) == (finished.history, finished.config)
    assert set(run.metrics["test"]) == {"users", "published"}
    assert {"epoch", "loss", "train_seconds", "hits@10"} <= set(run.history[0])
    assert run.predict(["u003", "u005"]).equals(finished.predict(["u003", "u005"]))


def test_a_stored_run_of_format_1_opens():
    fixtures = Path(__file__).parents[1] / "fixtures"
    run, expected = (
        dmhant.load(fixtures / "format-1", "cpu"),
        json.loads((fixtures / "format-1.json").read_text()),
    )
    for part in ("valid", "test"):
        assert run.evaluate()[part]["users"] == pytest.approx(run.metrics[part]["users"])
    found = run.predict(expected["users"], expected["times"], top=5)
    assert found["user"].tolist() == expected["next"]
    assert found["probability"].tolist() == pytest.approx(expected["probabilities"], rel=1e-3)


def test_nothing_is_overwritten(copy, tmp_path):
    before = contents(copy)
    with pytest.raises(RunError, match="never overwritten.*--resume"):
        small.fit(out=copy)
    with pytest.raises(RunError, match="never overwritten"):
        small.fit(out=tmp_path, resume=True)
    assert small.fit("data.published=true", out=copy, resume=True).metrics == dmhant.load(copy).metrics
    assert contents(copy) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("train.learning_rate=0.5", "train.learning_rate was 0.001 and is now 0.5"),
        ("data.simulation.seed=1", "data has changed"),
    ],
)
def test_resuming_refuses_changes(copy, change, message):
    with pytest.raises(RunError, match=message):
        small.fit("data.published=true", change, out=copy, resume=True)


@pytest.mark.parametrize(("model", "stride"), [("dmhant", 1), ("dmhant-plus", 3)])
def test_a_full_disk_at_any_write_is_reported_and_resumes_to_the_same_bits(
    model, stride, tmp_path, monkeypatch
):
    sync, writes, fails_at = os.fsync, [], None

    def counted(descriptor):
        writes.append(descriptor)
        if len(writes) == fails_at:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", counted)
    unbroken = small.fit(out=tmp_path / "unbroken", model=model)
    assert len(writes) > 10
    for fails_at in range(1, len(writes) + 1, stride):
        writes.clear()
        out = tmp_path / str(fails_at)
        with pytest.raises(RunError, match="No space left"):
            small.fit(out=out, model=model)
        resumed = small.fit(out=out, model=model, resume=True)
        assert contents(out).keys() == contents(unbroken.path).keys()
        assert contents(out)["weights.pt"] == contents(unbroken.path)["weights.pt"]
        assert resumed.metrics == unbroken.metrics
        assert small.without_times(dmhant.load(out).history) == small.without_times(unbroken.history)


def test_an_unwritable_folder_is_reported(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RunError, match="Cannot write"):
        small.fit(out=tmp_path / "file" / "run")


def test_a_second_writer_is_refused(tmp_path):
    with RunFolder(tmp_path).writing(), pytest.raises(RunError, match="Another process"):
        small.fit(out=tmp_path)


@pytest.mark.parametrize("damage", ["missing", "cut", "flipped"])
@pytest.mark.parametrize(
    "name", ["run.json", "users.json", "data.npz", "weights.pt", "ranks.npz", "history.jsonl"]
)
def test_a_damaged_file_is_named(copy, name, damage):
    data = bytearray((copy / name).read_bytes())
    (copy / name).unlink()
    if damage == "flipped":
        data[len(data) // 3 : len(data) // 3 + 300] = bytes(
            byte ^ 0xFF for byte in data[len(data) // 3 :][:300]
        )
    if damage != "missing":
        (copy / name).write_bytes(data[:-9] if damage == "cut" else data)
    with pytest.raises(RunError, match=name):
        dmhant.load(copy)


def test_a_newer_format_is_refused(copy):
    (copy / "run.json").write_text('{"format": 2}')
    with pytest.raises(RunError, match="format 2, newer"):
        dmhant.load(copy)


def test_loading_runs_no_code(copy, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"weight": Maker()}, copy / "weights.pt")
    with pytest.raises(RunError, match="weights.pt.*more than tensors"):
        dmhant.load(copy)
    assert not (tmp_path / "made").exists()


def test_a_run_in_memory_can_be_saved_and_shown(tmp_path):
    run = small.fit().save(tmp_path)
    assert dmhant.load(tmp_path).metrics == run.metrics
    assert "Test, real users" in run._repr_html_()
    assert run.plot().axes[0].lines[0].get_ydata().tolist() == [record["loss"] for record in run.history]


def test_tensorboard_gets_each_epoch(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = small.fit("train.tensorboard=true", out=tmp_path)
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in logged] == pytest.approx([record["loss"] for record in run.history])
