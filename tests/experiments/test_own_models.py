"""A user's own model through the commands, the Python functions, the store and the workers."""

import json
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import dmhant
from dmhant.cli import main
from dmhant.experiments.job import run_packed
from dmhant.experiments.own_models import import_models
from dmhant.experiments.report.output import read
from dmhant.experiments.study import plans_of
from dmhant.models import MODELS
from dmhant.training.config import load_config

DOCS = Path(__file__).parents[2] / "docs"
STUDY = {"datasets": ["tiny.yaml"], "rows": ["popularity", "mine"], "reference": "mine"}


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr("dmhant.experiments.report.output.plots_of", lambda results: {})


def restart():
    """Forget the user's code, as a new process would have."""
    MODELS.pop("mine", None)
    for name in ("my_model", "my_parts", "my_list"):
        sys.modules.pop(name, None)


def append(file, text):
    Path(file).write_text(f"{Path(file).read_text()}\n{text}\n")


def test_commands_take_an_import_anywhere_and_a_run_imports_nothing(my_model, capsys):
    assert (
        main(["train", "--import", my_model, "--config", "tiny.yaml", "--model", "mine", "--out", "a"]) == 0
    )
    restart()
    assert main(["predict", "a", "--users", "1"]) == 2
    assert "my_model" not in sys.modules
    capsys.readouterr()
    assert main(["evaluate", "a", "--metrics", "map@100,NDCG@5", "--json"]) == 0
    stored = json.loads(capsys.readouterr().out)["test"]["users"]
    assert main(["--import", "my_model", "evaluate", "a", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["test"]["users"]["map@100"] == stored["map@100"]
    assert list(stored) == ["targets", "map@100", "ndcg@5"]
    assert main(["models", f"--import={my_model}"]) == 0
    assert "The newest user." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("absent.py", 2, "no such file"),
        ("absent.inner", 2, "no module 'absent.inner'"),
        ("random.py", 2, "Rename it"),
        ("torch.py", 2, "Rename it"),
        ("my_parts.py", 0, "registered no model"),
    ],
)
def test_mistaken_imports_are_named(source, status, message, my_model, capsys):
    Path("random.py").touch()
    Path("torch.py").touch()
    assert main(["--import", source, "models"]) == status
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("file", ["my_list.py", "my_model.py", "my_parts.py"])
def test_the_command_is_recorded_and_any_edited_file_runs_again(file, my_model, write, capsys):
    Path("my_list.py").write_text("import my_model")
    command = ["--import", "my_list.py", "sweep", write("study.yaml", **STUDY), "--jobs", "0"]
    assert main(command) == 0
    assert read(Path("results/study"))["command"] == "dmhant --import my_list.py sweep study.yaml"
    for edit, count in (("# A comment", 0), ("SCALE = 2", 1)):
        append(file, edit)
        restart()
        assert main([*command, "--dry-run"]) == 0
        assert re.sub(r"(?s).*study +run +state", "", capsys.readouterr().out).count("to run") == count


def test_a_worker_refuses_code_that_changed_after_the_sweep_began(my_model, sweep):
    import_models(my_model)
    ((job,),) = sweep(rows=["mine"])._jobs.values()
    packed = job.packed()
    append("my_parts.py", "SCALE = 2")
    restart()
    assert run_packed(packed, None).startswith("my_parts.py changed")


def test_a_failure_names_the_users_own_line(my_model):
    append("my_parts.py", "def scaled(x):\n    return __import__('torch').nn.Linear(3, 3)(x)")
    import_models(my_model)
    with pytest.raises(
        dmhant.TrainingError, match=r"mine on tiny, seed 0: RuntimeError.*my_parts.py, line 5"
    ):
        dmhant.sweep(STUDY, jobs=0)
    assert dmhant.sweep(STUDY, report_only=True)["method"].tolist() == ["Popularity"]


def test_a_model_that_cannot_be_sent_stops_the_sweep_at_once(my_model):
    source = Path(my_model).read_text().replace("from my_parts import scaled", "")
    helper = "import threading\nLOCK = threading.Lock()\ndef scaled(x):\n    with LOCK:\n        return x\n"
    exec(helper + source, {"__name__": "a_notebook"})
    with pytest.raises(dmhant.ConfigError, match="mine cannot be sent to a worker: .*lock.*jobs=0"):
        dmhant.sweep(STUDY)
    assert not Path("runs").exists()
    assert len(dmhant.sweep(STUDY, jobs=0)) == 2


def test_sweep_gives_any_metric_from_the_store(my_model, monkeypatch):
    import_models(my_model)
    runs = dmhant.sweep(STUDY, seeds=2, jobs=0, verbose=False)
    alone = dmhant.fit("tiny.yaml", model="mine", seed=1, verbose=False)
    assert runs[["method", "seed"]].values.tolist() == [["Popularity", 0], ["mine", 0], ["mine", 1]]
    assert runs["parameters"].tolist() == [0, *[sum(p.numel() for p in alone.model.parameters())] * 2]

    monkeypatch.setattr("dmhant.experiments.job.train", None)
    more = dmhant.sweep(STUDY, seeds=2, metrics=["NDCG@7", "mrr"], jobs=0)
    assert more["ndcg@7"][2] == pytest.approx(alone.ranks["users"].figures("ndcg@7")["ndcg@7"], rel=1e-5)
    assert "tiny NDCG@7" in Path("results/sweep/paper.md").read_text("utf-8")
    assert "Hits@10" not in Path("results/sweep/results.md").read_text("utf-8")
    assert not Path("runs/store/replaced").exists()
    command = read(Path("results/sweep"))["command"]
    assert command == f"import dmhant, my_model; dmhant.sweep({STUDY}, seeds=2, metrics='ndcg@7,mrr')"


def test_a_tuned_config_is_a_row_on_other_data(my_model):
    pytest.importorskip("optuna")
    import_models(my_model)
    options = {"overrides": ["train.learning_rate=1e-6"], "trials": 2, "out": "tuned.yaml"}
    trials = dmhant.tune("small.yaml", model="mine", space={"train.learning_rate": [0.05]}, **options)
    assert trials["valid"].is_monotonic_decreasing and sorted(trials["trial"]) == [1, 2]
    rows = [
        Path("tuned.yaml"),
        {"config": trials.attrs["config"], "label": "Ours", "set": {"model.width": 4}},
    ]
    from_file, given = plans_of({"datasets": "tiny.yaml", "rows": rows})[0].variants
    assert (from_file.label, given.label) == ("mine (tuned)", "Ours")
    assert from_file.config.train == given.config.train == load_config("tuned.yaml").train
    assert given.config.train.learning_rate == trials["train.learning_rate"][0]
    assert (from_file.config.model.width, given.config.model.width) == (8, 4)
    assert from_file.config.data == load_config("tiny.yaml").data
    with pytest.raises(dmhant.ConfigError, match="its config is of mine"):
        plans_of({"datasets": "tiny.yaml", "rows": [{"config": "tuned.yaml", "model": "dmhant"}]})


def test_compare_takes_runs_and_folders():
    first, second = (dmhant.fit("tiny.yaml", model=name) for name in ("cascade-knn", "popularity"))
    (row,) = dmhant.compare(first, second.save("b").path, "mrr").itertuples()
    assert (row.accounting, row.metric) == ("users", "mrr")
    assert row.first == pytest.approx(first.ranks["users"].figures("mrr")["mrr"])
    assert row.low < row.difference == pytest.approx(row.first - row.second)
    with pytest.raises(dmhant.RunError, match="no test figures"):
        dmhant.compare(first, dmhant.fit("tiny.yaml", model="popularity", test=False))


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_parallel_workers_get_an_imported_model(my_model, write):
    python("-m", "dmhant", "--import", my_model, "sweep", write("s.yaml", **STUDY), "--seeds=2", "--jobs=2")
    python("-m", "dmhant.train", "--import", my_model, "--config", "tiny.yaml", "--model=mine", "--out=a")
    first, _ = read(Path("results/s"))["rows"][1]["runs"]
    alone = json.loads(Path("a/metrics.json").read_text())["test"]["users"]
    assert first["test"]["users"] == pytest.approx(alone, rel=1e-5)
    assert 0 < first["peak_bytes"] < 50 * 2**20  # The libraries alone take several times that.


@pytest.mark.slow
def test_workers_get_a_scripts_model_without_running_the_script(my_model):
    append(my_model, f"import dmhant\nprint('began')\nprint(list(dmhant.sweep({STUDY}).method))")
    assert python(my_model) == "began\n['Popularity', 'mine']\n"


@pytest.mark.slow
def test_the_docs_examples_run_in_a_notebook():
    """The model is defined in a cell, so its file is not imported; and it joins the sweep."""
    pytest.importorskip("optuna")
    pages = "".join((DOCS / page).read_text("utf-8") for page in ("own-model.md", "experiments.md"))
    pages = pages.replace("import my_model\n", "").replace('"popularity", tuned', '"root-and-last", tuned')
    cells = [*re.findall(r"```python\n(.*?)```", pages, re.S), "print(runs.model.tolist())"]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": Path.cwd()}}).execute()
    assert notebook.cells[-1].outputs[0].text == "['root-and-last', 'root-and-last', 'dmhant', 'dmhant']\n"
