"""The one table from a model's name to its class and settings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dmhant.models.baselines.recent_settings import RECENT_BASELINES
from dmhant.models.baselines.settings import BASELINES
from dmhant.models.settings import OWN_MODELS
from dmhant.models.spec import ModelSettings, ModelSpec
from dmhant.util.errors import ConfigError, suggestion

if TYPE_CHECKING:
    from dmhant.data.context import Context
    from dmhant.models.base import Model

MODELS: dict[str, ModelSpec] = {spec.name: spec for spec in (*OWN_MODELS, *BASELINES, *RECENT_BASELINES)}


def register(name: str, model: type, settings: type[ModelSettings] = ModelSettings, **train: Any) -> None:
    """Add a model of your own, with any `train.*` defaults, for use as `fit(..., model=name)`."""
    known = MODELS.get(name)
    # Running a notebook cell again defines the same class anew.
    if known and getattr(known.model, "__qualname__", None) != model.__qualname__:
        raise ConfigError(f"A model named {name!r} is already registered.")
    summary = (model.__doc__ or "").strip().partition("\n")[0]
    MODELS[name] = ModelSpec(name, name, model, settings, summary, train=train)


def canonical(name: str) -> str:
    """A model's name in the table, given as typed (`DMHANT_Plus`)."""
    plain = name.strip().lower().replace("_", "-").replace("+", "-plus")
    for candidate in (name, plain):
        if candidate in MODELS:
            return candidate
    raise ConfigError(
        f"Unknown model {name!r}.{suggestion(plain, MODELS)} `dmhant models` lists them; "
        "one of your own must first be added with dmhant.models.register, and --import."
    )


def spec_of(name: str) -> ModelSpec:
    """A model's declaration, by its name in any case."""
    return MODELS[canonical(name)]


def build(settings: ModelSettings, context: "Context") -> "Model":
    model = spec_of(settings.name).model
    if isinstance(model, str):
        module, _, name = model.partition(":")
        return getattr(import_module(module), name)(settings, context)
    return model(settings, context)
