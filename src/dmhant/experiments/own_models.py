"""A user's own models: importing the files that register them, and finding all of their code."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from dmhant.models.registry import MODELS
from dmhant.models.spec import ModelSpec
from dmhant.util import progress
from dmhant.util.code import imported_otherwise, own_files, source_file
from dmhant.util.errors import ConfigError
from dmhant.util.text import quoted

# For each model that `import_models` added: its declaration, and the module that was imported.
_imported_with: dict[str, tuple[ModelSpec, str]] = {}


def import_models(source: str) -> None:
    """Run a `.py` file or a module, as `--import` does. Its folder, or the working one, joins `sys.path`."""
    before, path = dict(MODELS), Path(source).expanduser()
    if path.suffix == ".py" or not all(part.isidentifier() for part in source.split(".")):
        module_name = _import_file(path)
    else:
        module_name = _import_module(source)
    added = {name: (spec, module_name) for name, spec in MODELS.items() if spec is not before.get(name)}
    _imported_with.update(added)
    if not (added or any(module_name in modules_of_model(spec) for spec in MODELS.values())):
        progress.note(f"{source} registered no model. Call dmhant.models.register at its top level.")


def _import_file(path: Path) -> str:
    name, file = path.stem, path.resolve()
    if path.suffix != ".py" or not file.is_file():
        raise ConfigError(f"--import takes a .py file or a module's name; there is no such file as {path}.")
    taken = name in sys.stdlib_module_names or (name in sys.modules and source_file(name) != file)
    if taken or "." in name:
        raise ConfigError(f"{path} cannot be a module: its name has a dot or is another module's. Rename it.")
    sys.path.insert(0, str(file.parent))
    spec = spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return name


def _import_module(name: str) -> str:
    sys.path.insert(0, str(Path.cwd()))
    try:
        import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):  # The user's code lacks something: show where.
            raise
        raise ConfigError(f"--import: there is no module {quoted(name)}, here or installed.") from None
    return name


def module_of(model: Any) -> str:
    return model.partition(":")[0] if isinstance(model, str) else model.__module__


def imported_with(spec: ModelSpec) -> str | None:
    """The module that `import_models` ran when this model was registered, if that is how it was."""
    declared, module_name = _imported_with.get(spec.name, (None, None))
    return module_name if declared is spec else None


def modules_of_model(spec: ModelSpec) -> list[str]:
    """The modules outside this package that hold a model's class and settings, or that registered it."""
    names = dict.fromkeys([module_of(spec.model), spec.settings.__module__, imported_with(spec)])
    return [name for name in names if name and not name.startswith("dmhant.")]


def own_sources(spec: ModelSpec) -> dict[Path, bytes]:
    """The user's files that a model uses, as they are on the disk and in this process."""
    sources = {file: file.read_bytes() for name in modules_of_model(spec) for file in own_files(name)}
    for file in imported_otherwise(sources):
        raise ConfigError(
            f"{file} has changed since Python imported it, so {spec.name} would run its old code. "
            "Start Python again, or reload the module with importlib.reload."
        )
    return sources
