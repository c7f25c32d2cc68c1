import errno
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import small
import torch

import dmhant
from dmhant import RunError
from dmhant.cli import main
from dmhant.runs.folder import RunFolder
from dmhant.training.trainer import Trainer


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


def test_another_runs_weights_are_refused(copy, tmp_path):
    other = small.fit("data.published=true", "seed=1", out=tmp_path / "other")
    shutil.copy(other.path / "weights.pt", copy)
    with pytest.raises(RunError, match="weights.pt belongs to another run"):
        dmhant.load(copy)


def test_a_run_resumes_from_its_own_copy_of_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small.events()[0].to_csv("events.csv", index=False)
    command, epoch = (
        ["train", "data.path=events.csv", "--model", "dmhant", "train.epochs=3", "--out"],
        Trainer.train_epoch,
    )
    assert main([*command, "unbroken"]) == 0

    def interrupted(trainer):
        if trainer.epoch == 1:
            raise KeyboardInterrupt
        return epoch(trainer)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train_epoch", interrupted)
        assert main([*command, "broken"]) == 130
    monkeypatch.chdir(tmp_path / "unbroken")
    assert main(["train", "--resume", "--out", "../broken"]) == 0
    assert contents(tmp_path / "broken")["weights.pt"] == contents(tmp_path / "unbroken")["weights.pt"]


def test_an_interrupted_save_leaves_no_run_and_can_be_repeated(finished, tmp_path, monkeypatch):
    run = dmhant.load(finished.path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "write_weights", Mock(side_effect=KeyboardInterrupt))
        run.save(tmp_path)
    with pytest.raises(RunError, match="interrupted. Repeat that command"):
        dmhant.load(tmp_path)
    assert dmhant.load(run.save(tmp_path).path).metrics == run.metrics


def test_a_full_card_is_not_blamed_on_the_weights(copy, monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "to", Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory")))
    with pytest.raises(dmhant.DmhantError, match="^The CUDA card ran out of memory"):
        dmhant.load(copy)


def test_named_features_reach_a_model_and_survive_storing_and_updating(tmp_path):
    dataset = dmhant.load_dataset(small.events()[0])
    cascades = dataset.cascades
    features = {
        "event_features": {"echo": cascades.times + 1},
        "item_features": {"start": cascades.start_times()},
    }
    names = np.array([int(user[1:]) for user in dataset.user_ids], float)
    dataset = replace(dataset, cascades=replace(cascades, **features), user_features={"number": names})
    run = dmhant.fit(dataset, model="popularity", verbose=False)
    run.update(
        {"new": [("u001", cascades.times.max()), ("stranger", cascades.times.max() + 1)]}, out=tmp_path
    )
    run = dmhant.load(tmp_path)
    batch, dataset = run.evaluator("test").batches[0], run.data.dataset
    assert torch.equal(batch.event_features["echo"], batch.times + 1)
    assert torch.equal(batch.item_features["start"], batch.times[batch.offsets[:-1]])
    assert batch.whole.censored.all() and (batch.whole.lengths == batch.cascades.lengths + 1).all()
    assert dataset.user_features["number"][:-1].tolist() == [int(user[1:]) for user in dataset.user_ids[:-1]]
    assert np.isnan([dataset.user_features["number"][-1], dataset.cascades.item_features["start"][-1]]).all()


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
    (copy / "run.json").write_text('{"format": 3}')
    with pytest.raises(RunError, match="format 3, newer"):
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
