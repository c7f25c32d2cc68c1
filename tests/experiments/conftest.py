import sys
from pathlib import Path

import pytest
import yaml

from dmhant.experiments.study import plans_of
from dmhant.experiments.sweep import Sweep
from dmhant.models import MODELS
from dmhant.training.config import load_config

MY_MODEL = """
import torch
from dmhant import nn
from dmhant.models import ModelSettings, SequenceModel, register
from my_parts import scaled

class MySettings(ModelSettings):
    width: int = 8

class Mine(SequenceModel):
    '''The newest user.'''

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.users = torch.nn.Embedding(context.n_users, settings.width)
        self.output = nn.Output(settings.width, context.class_counts)

    def encode(self, batch):
        return scaled(self.users(batch.users))

register("mine", Mine, MySettings, epochs=1, learning_rate=0.1)
"""


def _write(name, **values):
    Path(name).write_text(yaml.safe_dump(values, sort_keys=False))
    return name


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """An empty working folder with the configs `tiny.yaml` and `small.yaml`."""
    monkeypatch.chdir(tmp_path)
    for name, cascades in {"tiny.yaml": 60, "small.yaml": 120}.items():
        simulation = {"users": 150, "cascades": cascades, "mean_length": 5, "edges": 300, "communities": 3}
        data = {"path": "simulated", "published": True, "simulation": simulation}
        model = {"name": "dmhant", "width": 16, "heads": 2}
        _write(name, device="cpu", data=data, model=model, train={"epochs": 1})


@pytest.fixture
def write():
    return _write


@pytest.fixture
def tiny(workplace):
    return load_config("tiny.yaml")


@pytest.fixture
def sweep():
    """Make the sweep of a study with these keys."""

    def make(out="out", store="store", narrow=None, **study):
        file = _write("study.yaml", **{"datasets": ["tiny.yaml"]} | study)
        return Sweep(plans_of(file, **narrow or {}), store, out)

    return make


@pytest.fixture
def my_model(workplace, monkeypatch):
    """A file that registers `mine` and imports `my_parts.py`. Both are forgotten afterwards."""
    Path("my_model.py").write_text(MY_MODEL)
    Path("my_parts.py").write_text("def scaled(x):\n    return x\n")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield "my_model.py"
    MODELS.pop("mine", None)
    for name in ("my_model", "my_parts", "my_list"):
        sys.modules.pop(name, None)


@pytest.fixture
def faulty(monkeypatch):
    """Adds the models `raises`, `dies` and `hangs`."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    import faulty_models

    monkeypatch.setitem(MODELS, "raises", faulty_models.entry(faulty_models.Raises))
    monkeypatch.setitem(MODELS, "dies", faulty_models.entry(faulty_models.Dies))
    monkeypatch.setitem(MODELS, "hangs", faulty_models.entry(faulty_models.Hangs))
