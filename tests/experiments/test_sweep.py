import json
import multiprocessing
import shutil
from pathlib import Path

import pytest

from dmhant.cli import main
from dmhant.data.load import load
from dmhant.experiments import sweep as sweep_module
from dmhant.experiments.report.output import read
from dmhant.runs import fit
from dmhant.training.trainer import Trainer
from dmhant.util.errors import RunError


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr("dmhant.experiments.report.output.plots_of", lambda results: {})


def states(sweep):
    return [run["state"] for run in sweep.work()]


def test_a_sweep_gives_the_figures_of_a_plain_run(sweep, tiny):
    (results,) = sweep(seeds=2).run(jobs=0)
    alone = fit.train(tiny.model_copy(update={"seed": 1}), load(tiny.data))
    first, second = results["rows"][0]["runs"]
    assert second["test"]["published"] == pytest.approx(alone.metrics["test"]["published"], rel=1e-5)
    assert first["test"] != second["test"]
    assert read(Path("out")) == results
    assert not list(Path("store/unfinished").iterdir())


def test_work_goes_seed_by_seed_and_small_data_first(sweep):
    work = sweep(datasets=["small.yaml", "tiny.yaml"], seeds=2, rows=["dmhant", "popularity"]).work()
    assert [run["run"] for run in work] == [
        "DMHANT on tiny, seed 0",
        "Popularity on tiny, seed 0",
        "DMHANT on small, seed 0",
        "Popularity on small, seed 0",
        "DMHANT on tiny, seed 1",
        "DMHANT on small, seed 1",
    ]


def test_a_run_is_reused_only_for_the_same_settings_and_data(sweep):
    list(sweep().run(jobs=0))
    same = {"data.noise": 0, "model.width": 16, "data.split": "start", "device": "auto", "train.threads": 1}
    assert states(sweep(set=same)) == ["finished"]
    for change in ({"data.noise": 0.1}, {"train.epochs": 2}, {"data.simulation.seed": 1}, {"seed": 1}):
        assert states(sweep(set=change)) == ["to run"]
    assert states(sweep(grid={"train.threads": [1, 2]}, set={"seed": 1})) == ["to run", "shared"]


def test_data_is_known_by_its_content_not_its_path(sweep):
    lines = [f"c{n},u{(n * step) % 11}" for n in range(30) for step in (1, 2, 3)]
    Path("a.csv").write_text("\n".join(["cascade,user", *lines]))
    shutil.copy("a.csv", "b.csv")
    list(sweep(datasets="a.csv", rows=["popularity"]).run(jobs=0))
    assert states(sweep(datasets="b.csv", rows=["popularity"])) == ["finished"]
    Path("a.csv").write_text("\n".join(["cascade,user", *lines, "c1,new"]))
    assert states(sweep(datasets="a.csv", rows=["popularity"])) == ["to run"]


def test_an_interrupted_sweep_continues_within_its_run(sweep, monkeypatch):
    study, begun, train_epoch = {"seeds": 2, "set": {"train.epochs": 2}}, [], Trainer.train_epoch

    def interrupted_once(trainer):
        begun.append((trainer.seed[0], trainer.epoch))
        if len(begun) == 4:
            raise KeyboardInterrupt
        return train_epoch(trainer)

    monkeypatch.setattr(Trainer, "train_epoch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        list(sweep(**study).run(jobs=0))
    assert main(["sweep", "study.yaml", "--store", "store", "--out", "out", "--report-only"]) == 0
    assert "**Not finished.** On tiny: DMHANT (seed 1)." in Path("out/results.md").read_text()
    assert "| DMHANT | frozen | 1 of 2 |" in " ".join(Path("out/results.md").read_text().split())
    (results,) = sweep(**study).run(jobs=0)
    assert begun[4:] == [(1, 1)]
    assert results["rows"][0]["missing"] == []


def test_a_damaged_record_is_run_again(sweep):
    list(sweep(rows=["popularity"]).run(jobs=0))
    (record,) = Path("store").glob("*.npz")
    record.write_bytes(record.read_bytes()[:100])
    assert states(sweep(rows=["popularity"])) == ["to run"]


def test_a_failed_run_is_reported_and_the_rest_go_on(write, faulty, monkeypatch, capsys):
    locally = sweep_module.workers.locally
    monkeypatch.setattr(sweep_module.workers, "locally", lambda jobs, data, size: locally(jobs, data, 0))
    assert main(["sweep", write("grid.yaml", datasets="tiny.yaml", rows=["raises", "popularity"])]) == 1
    assert "Failed: raises on tiny, seed 0. ZeroDivisionError: on purpose" in capsys.readouterr().err
    assert [len(row["runs"]) for row in read(Path("results/grid"))["rows"]] == [0, 1]


def test_a_dry_run_writes_nothing(capsys):
    assert main(["reproduce", "ablation", "--datasets", "tiny.yaml", "--seeds", "2", "--dry-run"]) == 0
    assert capsys.readouterr().out.count("to run") == 10
    assert sorted(file.name for file in Path().iterdir()) == ["small.yaml", "tiny.yaml"]


def test_studies_of_a_list_share_runs_and_get_a_folder_each(write, sweep):
    parts = [write(name, datasets="tiny.yaml", rows=["popularity"]) for name in ("one.yaml", "two.yaml")]
    assert [results["study"] for results in sweep(studies=parts).run(jobs=0)] == ["one", "two"]
    assert len(list(Path("store").glob("*.npz"))) == 1
    assert read(Path("out/two"))["rows"][0]["runs"]


def test_nothing_is_overwritten_silently(sweep, capsys):
    Path("mine").mkdir()
    Path("mine/results.json").write_text("[1]")
    with pytest.raises(RunError, match="other files"):
        list(sweep(out="mine").run(jobs=0))
    assert Path("mine/results.json").read_text() == "[1]"
    assert not Path("store").exists()

    (both,) = sweep(rows=["popularity", "cascade-knn"]).run(jobs=0)
    list(sweep(rows=["popularity"]).run(jobs=0))
    (kept,) = Path("store/replaced").iterdir()
    assert json.loads((kept / "results.json").read_text()) == both
    assert str(kept) in capsys.readouterr().err


@pytest.mark.slow
def test_workers_give_the_same_figures_and_outlive_a_death(sweep, faulty):
    runs = sweep(rows=["dies", "dmhant", "raises", "popularity"], datasets=["tiny.yaml", "small.yaml"])
    (results,) = runs.run(jobs=2)
    (here,) = sweep(out="here", store="other", set={"train.threads": 1}).run(jobs=0)
    assert [len(row["runs"]) for row in results["rows"]] == [0, 1, 0, 1] * 2
    assert (
        results["rows"][1]["test"]["users"]["map@100"]["mean"]
        == here["rows"][0]["test"]["users"]["map@100"]["mean"]
    )
    assert "died with exit code -9" in runs.failures["dies on small, seed 0"]
    assert len(runs.failures) == 4
    assert not multiprocessing.active_children()


@pytest.mark.slow
def test_an_interruption_stops_busy_workers(write, sweep, faulty):
    parts = [write(f"{model}.yaml", datasets="tiny.yaml", rows=[model]) for model in ("hangs", "popularity")]
    finished = sweep(studies=parts).run(jobs=2)
    assert next(finished)["study"] == "popularity"
    assert len(multiprocessing.active_children()) == 2
    with pytest.raises(KeyboardInterrupt):
        finished.throw(KeyboardInterrupt)
    assert not multiprocessing.active_children()
