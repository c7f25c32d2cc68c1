"""Predict who joins an information cascade next.

Names are imported on first use, so that `import dmhant` is instant and has no side effects.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dmhant.util.errors import ConfigError, DataError, DmhantError, RunError, TrainingError
from dmhant.util.version import VERSION

if TYPE_CHECKING:
    from dmhant.data.dataset import Dataset
    from dmhant.data.load import load_dataset
    from dmhant.experiments.api import compare, sweep, tune
    from dmhant.runs.fit import fit, pretrained
    from dmhant.runs.run import Run, load

__version__ = VERSION
__all__ = [
    "ConfigError",
    "DataError",
    "Dataset",
    "DmhantError",
    "Run",
    "RunError",
    "TrainingError",
    "compare",
    "fit",
    "load",
    "load_dataset",
    "pretrained",
    "sweep",
    "tune",
]

_HOMES = {
    "Dataset": "data.dataset",
    "load_dataset": "data.load",
    "fit": "runs.fit",
    "pretrained": "runs.fit",
    "load": "runs.run",
    "Run": "runs.run",
    "compare": "experiments.api",
    "sweep": "experiments.api",
    "tune": "experiments.api",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"dmhant.{_HOMES[name]}"), name)
    if name in ("data", "evaluation", "experiments", "models", "nn", "ops", "testing"):
        return import_module(f"dmhant.{name}")
    raise AttributeError(f"module 'dmhant' has no attribute {name!r}")
