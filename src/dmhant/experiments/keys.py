"""The key under which a run is stored: its settings, its data, and the code that it uses."""

import uuid
from pathlib import Path
from typing import Any

import dmhant
from dmhant.models.registry import MODELS
from dmhant.training.identity import essentials, key_of
from dmhant.training.settings import Config
from dmhant.util import progress
from dmhant.util.code import code_digest, imported_files, source_file

_PACKAGE = Path(dmhant.__file__).resolve().parent
# These only declare settings and models, and a record holds the settings that its run had.
_DECLARATIONS = ("settings.py", "registry.py", "spec.py")
# The data's fingerprint covers what these do.
_READERS = (_PACKAGE / "data" / "load.py", _PACKAGE / "data" / "read")


def run_key(config: Config, fingerprint: str, code: str) -> str:
    """Settings at their defaults are left out, so that a new one changes no key.

    A default that has changed therefore changes none either: `Store` checks for that when it reads.
    """
    return key_of(config.model.name, essentials(config, exclude_defaults=True), fingerprint, code)


def code_key(model_name: str) -> str:
    """A hash of the code that trains and scores this model."""
    model = MODELS[model_name].model
    if not source_file(_module_of(model)):
        progress.note(f"{model_name} is not defined in a .py file, so its stored runs are never reused.")
        return uuid.uuid4().hex
    class_name = model.partition(":")[2] if isinstance(model, str) else model.__qualname__
    return key_of(class_name, code_digest(code_files(model_name)))


def code_files(model_name: str) -> set[Path]:
    """The model's file and the fitting code, with all that they import."""
    models = {source_file(_module_of(spec.model)) for spec in MODELS.values()}
    fitting = imported_files("dmhant.runs.fit", lambda file: _is_exempt(file) or file in models)
    return {*fitting, *imported_files(_module_of(MODELS[model_name].model), _is_exempt)}


def _is_exempt(file: Path) -> bool:
    declares = file.is_relative_to(_PACKAGE) and file.name in _DECLARATIONS
    return declares or any(map(file.is_relative_to, _READERS))


def _module_of(model: Any) -> str:
    return model.partition(":")[0] if isinstance(model, str) else model.__module__
