"""The one table from a model's name to its class and settings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dmhant.models.baselines.settings import BASELINES
from dmhant.models.settings import (
    DMHANT_TRAINING,
    EVIDENCE_TRAINING,
    DMHANTPlusSettings,
    DMHANTSettings,
    Entry,
    EvidenceSettings,
    ModelSettings,
    NeighbourSettings,
)
from dmhant.util.errors import ConfigError, suggestion

if TYPE_CHECKING:
    from dmhant.data.splits import Context
    from dmhant.models.base import Model

MODELS: dict[str, Entry] = {
    "dmhant": Entry(
        "dmhant.models.dmhant:DMHANT",
        DMHANTSettings,
        "The paper's DropMessage hypergraph attention network",
        "graph and times, both optional",
        DMHANT_TRAINING,
    ),
    "dmhant-plus": Entry(
        "dmhant.models.plus:DMHANTPlus",
        DMHANTPlusSettings,
        "DMHANT, with each candidate's evidence from past cascades, friends and recent activity",
        "graph and times, both optional",
        DMHANT_TRAINING | {"patience": 3, "learning_rate": 0.003},
    ),
    "evidence": Entry(
        "dmhant.models.evidence:Evidence",
        EvidenceSettings,
        "The scorer of DMHANT+ alone: no weights per user, so it takes in new users",
        "graph and times, both optional",
        EVIDENCE_TRAINING,
    ),
    "popularity": Entry(
        "dmhant.models.counting:Popularity", ModelSettings, "How many cascades each user has joined"
    ),
    "cascade-knn": Entry(
        "dmhant.models.counting:CascadeNeighbours",
        NeighbourSettings,
        "A vote of the past cascades most like the prefix",
    ),
    **BASELINES,
}


def register(name: str, model: type, settings: type[ModelSettings] = ModelSettings, **train: Any) -> None:
    """Add a model of your own, with any `train.*` defaults, for use as `fit(..., model=name)`."""
    known = MODELS.get(name)
    # Running a notebook cell again defines the same class anew.
    if known and getattr(known.model, "__qualname__", None) != model.__qualname__:
        raise ConfigError(f"A model named {name!r} is already registered.")
    MODELS[name] = Entry(model, settings, (model.__doc__ or "").strip().partition("\n")[0], train=train)


def canonical(name: str) -> str:
    """A model's name in the table, given as typed (`DMHANT_Plus`)."""
    plain = name.strip().lower().replace("_", "-").replace("+", "-plus")
    for candidate in (name, plain):
        if candidate in MODELS:
            return candidate
    raise ConfigError(
        f"Unknown model {name!r}.{suggestion(plain, MODELS)} `dmhant models` lists them; "
        "one of your own must first be added with dmhant.models.register."
    )


def entry_of(name: str) -> Entry:
    return MODELS[canonical(name)]


def build(settings: ModelSettings, context: "Context") -> "Model":
    model = entry_of(settings.name).model
    if isinstance(model, str):
        module, _, name = model.partition(":")
        return getattr(import_module(module), name)(settings, context)
    return model(settings, context)
