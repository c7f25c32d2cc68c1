"""From a YAML file and `key=value` overrides to a checked `Config`, without importing PyTorch."""

import re
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from dmhant.data.settings import DataSettings
from dmhant.models.registry import canonical, spec_of
from dmhant.training.settings import Config
from dmhant.util.errors import ConfigError, suggestion
from dmhant.util.settings import plain_key
from dmhant.util.text import quoted, shortened
from dmhant.util.yaml_file import NULLS, read_mapping

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the configs inside the package; a checkout holds them at its top.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"
DEFAULT_MODEL = "dmhant-plus"

ConfigSource = str | PathLike[str] | Mapping[str, Any] | Config | None
Overrides = Iterable[str] | Mapping[str, Any]


def read_yaml(source: str | PathLike[str], shipped: Path = SHIPPED) -> dict[str, Any]:
    """The mapping in a YAML file, given by its path or by the name of one in `shipped`."""
    path, names = Path(source), sorted(file.stem for file in shipped.glob("*.yaml"))
    name = path.name.lower().removesuffix(".yaml")
    if not path.is_file():
        if name not in names or str(path.parent) not in (".", shipped.name):
            raise ConfigError(
                f"No file {quoted(str(source))}.{suggestion(name, names)} Shipped: {', '.join(names)}."
            )
        path = shipped / f"{name}.yaml"
    return read_mapping(path)


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings as (dotted key, value) pairs."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{plain_key(key)}.")
        else:
            yield prefix + plain_key(key), value


def dotted(overrides: Overrides) -> dict[str, Any]:
    """Overrides, nested or as `key=value` texts, by dotted key. A bare `model` is `model.name`."""
    pairs = flatten(overrides) if isinstance(overrides, Mapping) else map(_parse, overrides)
    return {
        "model.name" if key == "model" else key: value
        for key, value in pairs
        if not (value is None and key in ("data", "model", "train"))
    }


def _parse(override: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not (equals and key):
        raise ConfigError(f"An override is written key=value, as in train.epochs=5; got {override!r}.")
    if text.startswith("[") and text.endswith("]") and not plain_key(key).startswith("data."):
        return plain_key(key), [_unquoted(item.strip()) for item in text[1:-1].split(",") if item.strip()]
    return plain_key(key), None if text in NULLS else _unquoted(text)


def _unquoted(text: str) -> str:
    """Without the quotes that a shell leaves in place, as Windows' does with single ones."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, last = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
            if not isinstance(branch, dict):
                raise ConfigError(
                    f"{shortened(key)}: {shortened(section)} is also given a single value, {quoted(branch)}."
                )
        if isinstance(branch.get(last), dict):
            example = shortened(f"{key}.{next(iter(branch[last]))}")
            raise ConfigError(f"{shortened(key)} is a section: set one of its keys, as in {example}=...")
        branch[last] = value
    return tree


def load_config(source: ConfigSource = None, overrides: Overrides = (), model: str | None = None) -> Config:
    """Resolve a config.

    Args:
        source: A YAML file, a shipped config's name, or settings.
        overrides: Changes to it.
        model: Another model, which brings its own `model.*` and `train.*` settings.
    """
    if isinstance(source, Config):
        source = source.model_dump()
    flat = dotted(source if isinstance(source, Mapping) else {} if source is None else read_yaml(source))
    changes = dotted(overrides)
    named = canonical(shortened(str(flat.pop("model.name", None) or DEFAULT_MODEL)))
    name = canonical(shortened(str(model or changes.get("model.name") or named)))
    if name != named:
        flat = {key: value for key, value in flat.items() if not key.startswith(("model.", "train."))}
    spec = spec_of(name)
    merged = dotted({"train": spec.train})
    for layer in (flat, changes):
        if "train.batch_size" in layer:  # A model's other defaults for the size of a step would overrule it.
            merged |= dict.fromkeys(["train.max_batch_size", "train.batch_targets", "train.steps_per_epoch"])
        merged |= {spec.settings.full_key(key): value for key, value in layer.items()}
    tree = _nested(merged | {"model.name": name})
    return Config.checked(tree | {"model": spec.settings.checked(tree["model"], "model")})


def data_settings(source: str, overrides: Overrides = ()) -> DataSettings:
    """The data settings for a path or a name; `data.` may be left off the keys."""
    if not isinstance(overrides, Mapping):  # A name in brackets is text under `data.`, and a list elsewhere.
        overrides = [re.sub(r"(?i)^\s*(data\.)?(?=[^=]+=)", "data.", text) for text in overrides]
    changes = {key.removeprefix("data."): value for key, value in dotted(overrides).items()}
    return DataSettings.checked(_nested({"path": source} | changes), "data")


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
