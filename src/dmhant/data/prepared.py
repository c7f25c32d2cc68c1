"""A data set with its split and training context, and the arrays in which a run keeps them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from dmhant.data.cascades import Cascades
from dmhant.data.dataset import Dataset
from dmhant.data.settings import DataSettings
from dmhant.data.splits import Context, Splits, context_of, split

PARTS = ("train", "valid", "test")
_CONTEXT_RULES = ("clock", "split", "max_length", "end_symbol", "repeat_last")


@dataclass(frozen=True, eq=False)
class Prepared:
    dataset: Dataset
    splits: Splits
    context: Context

    @classmethod
    def of(cls, dataset: Dataset) -> Prepared:
        splits = split(dataset)
        return cls(dataset, splits, context_of(dataset, splits.train))

    def known_by(self, part: str) -> Cascades:
        """The events of `part` and of the parts before it, each cascade once."""
        cascades = self.context.cascades
        for later in PARTS[1 : PARTS.index(part) + 1]:
            cascades += getattr(self.splits, later)
        _, last = np.unique(cascades.keys[::-1], return_index=True)
        return cascades.take(len(cascades) - 1 - last)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Splits are stored, not drawn again, so that no change to a random generator can move them."""
        dataset, context = self.dataset, self.context
        groups = {"all": dataset.cascades, "context": context.cascades}
        groups |= {part: getattr(self.splits, part) for part in PARTS}
        facts = {
            "name": dataset.name,
            "counts": dataset.counts,
            "notes": dataset.notes,
            "dated": dataset.dated,
            "cascade_ids": dataset.cascade_ids.tolist(),
            "context": {rule: getattr(context, rule) for rule in _CONTEXT_RULES},
        }
        arrays = {
            f"{g}.{f.name}": getattr(group, f.name) for g, group in groups.items() for f in fields(Cascades)
        }
        if context.edges is not dataset.edges:
            arrays["context.edges"] = context.edges.astype(np.int32)
        text = np.frombuffer(json.dumps(facts).encode(), np.uint8)
        return arrays | {"edges": dataset.edges.astype(np.int32), "parts": dataset.parts, "facts": text}

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], user_ids: list[str], settings: DataSettings
    ) -> Prepared:
        def group(name: str) -> Cascades:
            return Cascades(*(arrays[f"{name}.{field.name}"] for field in fields(Cascades)))

        facts, edges = json.loads(arrays["facts"].tobytes()), arrays["edges"].astype(np.int64)
        dataset = Dataset(
            facts["name"],
            np.array(user_ids, object),
            np.array(facts["cascade_ids"], object),
            group("all"),
            edges,
            arrays["parts"],
            settings,
            facts["counts"],
            tuple(facts["notes"]),
            facts["dated"],
        )
        if "context.edges" in arrays:
            edges = arrays["context.edges"].astype(np.int64)
        context = Context(len(user_ids), edges, group("context"), **facts["context"])
        return cls(dataset, Splits(*map(group, PARTS)), context)
