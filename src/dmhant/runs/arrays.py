"""A run's data as the named arrays of `data.npz`, and back."""

import json
from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from dmhant.data.cascades import Cascades
from dmhant.data.content import SentenceEncoder, TfIdf
from dmhant.data.context import Context
from dmhant.data.dataset import Dataset
from dmhant.data.features import Features, rows_of
from dmhant.data.interactions import within
from dmhant.data.prepared import PARTS, Prepared
from dmhant.data.settings import DataSettings
from dmhant.data.splits import Splits

Arrays = Mapping[str, np.ndarray]

_COLUMNS = ("offsets", "users", "times", "keys", "first", "censored")
_ARRAYS = ("edges", "cascades", "user_features", "interactions")  # Of a context
_RULES = [field.name for field in fields(Context) if field.name not in _ARRAYS]


def _named(prefix: str, features: Features) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": array for name, array in features.items()}


def _under(prefix: str, arrays: Arrays) -> Features:
    return {key.removeprefix(f"{prefix}."): arrays[key] for key in arrays if key.startswith(f"{prefix}.")}


def to_arrays(data: Prepared) -> dict[str, np.ndarray]:
    """Splits are stored, not drawn again, so that no change to a random generator or a rule can move them."""
    dataset, context = data.dataset, data.context
    facts = {
        "name": dataset.name,
        "counts": dataset.counts,
        "notes": dataset.notes,
        "dated": dataset.dated,
        "cascade_ids": dataset.cascade_ids.tolist(),
        "context": {rule: getattr(context, rule) for rule in _RULES},
        "source": data.source,
        "findings": data.findings,
        "texts": None if dataset.texts is None else dataset.texts.tolist(),
        "encoder": data.encoder.name if isinstance(data.encoder, SentenceEncoder) else None,
    }
    arrays: dict[str, np.ndarray] = {
        "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8),
        "edges": dataset.edges.astype(np.int32),
        "added_edges": data.added_edges,
        "parts": dataset.parts,
        "origins": dataset.origins,
        "arrivals": data.arrivals,
        "interactions": dataset.interactions,
        "added_interactions": data.added_interactions,
        **({"idf": data.encoder.idf} if isinstance(data.encoder, TfIdf) else {}),
        **_named("item_features", dataset.cascades.item_features),
        **_named("user_features", dataset.user_features),
    }
    if not np.array_equal(context.edges, dataset.edges):
        arrays["context.edges"] = context.edges.astype(np.int32)
    groups = {"all": dataset.cascades, "context": context.cascades} | vars(data.splits)
    for name, cascades in groups.items():
        arrays |= _named(name, {column: getattr(cascades, column) for column in _COLUMNS})
        arrays |= _named(f"{name}.event_features", cascades.event_features)
    return arrays


def from_arrays(arrays: Arrays, user_ids: list[str], settings: DataSettings) -> Prepared:
    def group(name: str) -> Cascades:
        return Cascades(
            **{column: arrays[f"{name}.{column}"] for column in _COLUMNS},
            event_features=_under(f"{name}.event_features", arrays),
            item_features=rows_of(_under("item_features", arrays), arrays[f"{name}.keys"]),
        )

    facts = json.loads(arrays["facts"].tobytes())
    dataset = Dataset(
        name=facts["name"],
        user_ids=np.array(user_ids, object),
        cascade_ids=np.array(facts["cascade_ids"], object),
        cascades=group("all"),
        edges=arrays["edges"].astype(np.int64),
        parts=arrays["parts"],
        settings=settings,
        counts=facts["counts"],
        notes=tuple(facts["notes"]),
        dated=facts["dated"],
        origins=arrays["origins"],
        user_features=_under("user_features", arrays),
        interactions=arrays["interactions"],
        texts=None if facts["texts"] is None else np.array(facts["texts"], object),
    )
    context = Context(
        edges=arrays.get("context.edges", dataset.edges).astype(np.int64, copy=False),
        cascades=group("context"),
        user_features=rows_of(dataset.user_features, np.arange(facts["context"]["n_users"])),
        interactions=within(dataset.interactions, group("train"), facts["context"]["n_users"]),
        **facts["context"],
    )
    encoder = (
        TfIdf(arrays["idf"]) if "idf" in arrays else facts["encoder"] and SentenceEncoder(facts["encoder"])
    )
    rest = arrays["arrivals"], arrays["added_edges"], facts["source"], facts["findings"]
    return Prepared(
        dataset, Splits(*map(group, PARTS)), context, *rest, encoder, arrays["added_interactions"]
    )
