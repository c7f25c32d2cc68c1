"""The key under which a run is stored: its settings, its data, and the code that it uses."""

import uuid
from hashlib import sha256
from pathlib import Path

from dmhant.experiments.own_models import imported_with, module_of, modules_of_model, own_sources
from dmhant.models.registry import MODELS
from dmhant.models.settings import PRETRAINED_FILE
from dmhant.training.identity import essentials, key_of
from dmhant.training.settings import Config
from dmhant.util import progress
from dmhant.util.code import code_digest, imported_files, source_file

_PACKAGE = Path(__file__).resolve().parents[1]
# These only declare settings and models, and a record holds the settings that its run had.
_DECLARATIONS = ("settings.py", "registry.py", "spec.py")
# The data's fingerprint covers what these do.
_READERS = (_PACKAGE / "data" / "load.py", _PACKAGE / "data" / "read")
# It names all of the package, the tables included, and does nothing.
_FRONT = _PACKAGE / "__init__.py"


def run_key(config: Config, fingerprint: str, code: str) -> str:
    """Settings at their defaults are left out, so that a new one changes no key.

    A default that has changed therefore changes none either: `Store` checks for that when it reads.
    """
    return key_of(config.model.name, essentials(config, exclude_defaults=True), fingerprint, code)


def code_key(model_name: str) -> str:
    """A hash of the code that trains and scores this model."""
    spec = MODELS[model_name]
    class_name = spec.model.partition(":")[2] if isinstance(spec.model, str) else spec.model.__qualname__
    own_sources(spec)  # Raises if the files are not what this process would run.
    # A class that a function made may depend on arguments, which only the file that registers it shows.
    made = "<locals>" in class_name and not imported_with(spec)
    if made or not all(map(source_file, modules_of_model(spec))):
        progress.note(
            f"{model_name} is not defined at the top level of a .py file, so its runs are never reused."
        )
        return uuid.uuid4().hex
    return key_of(
        class_name, code_digest(code_files(model_name)), sha256(PRETRAINED_FILE.read_bytes()).hexdigest()
    )


def code_files(model_name: str) -> set[Path]:
    """The model's files and the fitting code, with all that they import."""
    models, spec = {source_file(module_of(spec.model)) for spec in MODELS.values()}, MODELS[model_name]
    fitting = imported_files("dmhant.runs.fit", lambda file: _is_exempt(file) or file in models)
    modules = {module_of(spec.model), *modules_of_model(spec)}
    return {*fitting, *(file for name in modules for file in imported_files(name, _is_exempt))}


def _is_exempt(file: Path) -> bool:
    declares = file.is_relative_to(_PACKAGE) and file.name in _DECLARATIONS
    return declares or file == _FRONT or any(map(file.is_relative_to, _READERS))
