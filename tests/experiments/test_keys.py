"""When stored runs and trials are used again."""

import importlib
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import create_model

from dmhant.experiments.keys import code_files, code_key
from dmhant.experiments.tune import space_of, tune
from dmhant.models import MODELS, register
from dmhant.models.settings import PopularitySettings
from dmhant.runs import fit
from dmhant.training.config import load_config
from dmhant.util.errors import ConfigError

MODEL = """
from dmhant.models.rules import Popularity
import own_helper

class Own(Popularity):
    pass
"""


@pytest.fixture(autouse=True)
def own_model(workplace, monkeypatch):
    """Registers `own`, from a file of the user's that imports another."""
    monkeypatch.setattr("dmhant.experiments.report.output.plots_of", lambda results: {})
    Path("own_model.py").write_text(MODEL)
    Path("own_helper.py").write_text("POWER = 1")
    monkeypatch.syspath_prepend(Path.cwd())
    register("own", __import__("own_model").Own, PopularitySettings)
    yield
    del MODELS["own"], sys.modules["own_model"], sys.modules["own_helper"]


def declare(**defaults):
    fields = {key: (int, value) for key, value in defaults.items()}
    MODELS["own"] = replace(
        MODELS["own"], settings=create_model("Own", __base__=PopularitySettings, **fields)
    )


def states(sweep):
    return [run["state"] for run in sweep(rows=["own", "popularity"]).work()]


@pytest.mark.parametrize("file", ["own_model.py", "own_helper.py"])
def test_changed_code_runs_that_model_again_and_a_comment_does_not(file, sweep):
    list(sweep(rows=["own", "popularity"]).run(jobs=0))
    Path(file).write_text(f'"""Mine."""\n{Path(file).read_text()}  # A comment')
    assert states(sweep) == ["finished", "finished"]
    Path(file).write_text(f"{Path(file).read_text()}\nPOWER = 2")
    with pytest.raises(ConfigError, match=f"{file} has changed since Python imported it"):
        states(sweep)
    importlib.reload(sys.modules[Path(file).stem])
    register("own", sys.modules["own_model"].Own, PopularitySettings)
    assert states(sweep) == ["to run", "finished"]


def test_a_new_setting_keeps_records_and_a_changed_default_does_not(sweep):
    declare(old=1)
    list(sweep(rows=["own", "popularity"]).run(jobs=0))
    declare(old=1, new=5)
    assert states(sweep) == ["finished", "finished"]
    declare(old=2, new=5)
    assert states(sweep) == ["to run", "finished"]
    (results,) = sweep(rows=["own"]).run(jobs=0)
    assert len(results["rows"][0]["runs"]) == 1


def test_a_model_without_a_file_is_never_reused(sweep, capsys):
    register("own", runpy.run_path("own_model.py")["Own"], PopularitySettings)
    list(sweep(rows=["own", "popularity"]).run(jobs=0))
    assert states(sweep) == ["to run", "finished"]
    assert "own is not defined at the top level of a .py file" in capsys.readouterr().err


def test_a_class_that_a_function_made_is_never_reused(sweep):
    class Made(MODELS["own"].model):
        pass

    MODELS["own"] = replace(MODELS["own"], model=Made)
    assert code_key("own") != code_key("own")


def test_a_models_code_is_its_own_and_the_fitting_code():
    ndm, plus = ({f"{f.parent.name}/{f.name}" for f in code_files(name)} for name in ("ndm", "dmhant-plus"))
    assert {"training/trainer.py", "data/splits.py", "evaluation/metrics.py", "kernels/jit.py"} <= ndm & plus
    assert "baselines/ndm.py" in ndm - plus
    assert {"models/plus.py", "models/dmhant.py"} <= plus - ndm
    assert not [name for name in ndm | plus if name.endswith(("settings.py", "registry.py", "/tables.py"))]


def test_a_search_continues_only_with_the_same_code_and_defaults(monkeypatch):
    pytest.importorskip("optuna")
    runs, train = [], fit.train
    monkeypatch.setattr(fit, "train", lambda *given, **more: runs.append(1) or train(*given, **more))

    def trained_so_far(out):
        config = load_config("tiny.yaml", model="own")
        tune(config, space_of(config, {"train.epochs": [1]}), 1, out, "store")
        return len(runs)

    declare(old=1)
    assert trained_so_far("a.yaml") == 1
    declare(old=1, new=5)
    assert trained_so_far("b.yaml") == 1
    declare(old=2, new=5)
    assert trained_so_far("c.yaml") == 2
    Path("own_helper.py").write_text("POWER = 2")
    importlib.reload(sys.modules["own_helper"])
    assert trained_so_far("d.yaml") == 3
