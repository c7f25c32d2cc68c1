"""A study's results as plain values: all that its tables, plots and claims are made from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from dmhant.data.dataset import Dataset
from dmhant.data.describe import sizes
from dmhant.evaluation.intervals import paired_differences
from dmhant.evaluation.metrics import METRICS, Ranks, selection_score
from dmhant.evaluation.published import published_row
from dmhant.experiments.store import Record
from dmhant.experiments.study import PROTOCOL, Plan, Variant
from dmhant.models.registry import MODELS
from dmhant.training.identity import essentials, key_of
from dmhant.training.settings import Config

ACCOUNTINGS = ("users", "published")
COSTS = ("parameters", "peak_bytes", "peak_card_bytes")
Results = dict[str, Any]
Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Entrant:
    """A variant with its resolved config, its data, its finished runs by key, and the metrics to give."""

    variant: Variant
    config: Config
    dataset: Dataset
    records: dict[str, Record]
    metrics: Sequence[str] = METRICS

    @cached_property
    def figures(self) -> dict[str, dict[str, dict[str, float]]]:
        """Each run's test figures by accounting: those that it reported, and any others from its ranks."""
        return {
            key: {
                accounting: reported | record.ranks[accounting].figures(self.metrics)
                for accounting, reported in record.facts["metrics"]["test"].items()
            }
            for key, record in self.records.items()
        }

    def counts(self, accounting: str) -> bool:
        return any(accounting in record.ranks for record in self.records.values())

    def ranks(self, accounting: str) -> list[Ranks]:
        return [record.ranks[accounting] for record in self.records.values()]

    def values(self, accounting: str, metric: str) -> list[float]:
        return [figures[accounting][metric] for figures in self.figures.values()]


Differences = Callable[[Entrant, Entrant, str], dict[str, dict[str, float]]]


def results_of(plan: Plan, entrants: Sequence[Entrant]) -> Results:
    """Metrics are fractions, as in a run's `metrics.json`; so are the published figures here."""

    @cache
    def differences(first: Entrant, second: Entrant, accounting: str) -> dict[str, dict[str, float]]:
        found = paired_differences(first.ranks(accounting), second.ranks(accounting), metrics=metrics)
        # Rounding keeps an interval that ends at zero from seeming to exclude it.
        return {
            m: {key: round(found[m][key], 9) + 0.0 for key in ("difference", "low", "high", "p")}
            for m in metrics
        }

    metrics = list(dict.fromkeys([*METRICS, *plan.metrics]))  # The claims are judged by the usual six.
    entrants = [replace(entrant, metrics=metrics) for entrant in entrants]
    study = plan.study
    facts = [record.facts for entrant in entrants for record in entrant.records.values()]
    rows = [
        _row(entrant, rivals, plan.reference, differences) | {"contest": number}
        for number, rivals in enumerate(_contests(entrants))
        for entrant in rivals
    ]
    results = {
        "study": plan.name,
        "title": study.title or plan.name,
        "about": study.about.strip(),
        "command": plan.command,
        "narrowed": plan.narrowed,
        "claim": study.claim,
        "diagnosis": study.diagnosis,
        "reference": plan.reference,
        "metrics": list(plan.metrics),
        "versions": _distinct([", ".join(map(" ".join, fact["versions"].items())) for fact in facts]),
        "hardware": _distinct([fact["hardware"] for fact in facts]),
        "statistics": _statistics(entrants, study.statistics) if study.statistics else [],
        "rows": rows,
    }
    return _rounded(results)


def _contests(entrants: Sequence[Entrant]) -> list[list[Entrant]]:
    """The groups within which rows are compared: those with the same data, protocol and grid."""
    grids = {frozenset(entrant.variant.point) for entrant in entrants if entrant.variant.point}
    groups: dict[str, list[Entrant]] = {}
    for entrant in entrants:
        variant, data = entrant.variant, essentials(entrant.config)["data"]
        grid = len(grids) > 1 and sorted(variant.point)
        key = key_of(variant.dataset, entrant.dataset.fingerprint, data, variant.point.get(PROTOCOL), grid)
        groups.setdefault(key, []).append(entrant)
    return list(groups.values())


def _distinct(values: list[str]) -> list[str]:
    return list(dict.fromkeys(values))


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_rounded(inner) for inner in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _row(entrant: Entrant, rivals: list[Entrant], reference: str | None, differences: Differences) -> Row:
    variant, settings = entrant.variant, essentials(entrant.config)
    del settings["seed"]
    runs = [
        {
            "seed": record.facts["config"]["seed"],
            "key": key,
            "epochs": record.facts["epochs"],
            "seconds": round(record.facts["seconds"], 1),
            "hardware": record.facts["hardware"],
            **{cost: record.facts[cost] for cost in COSTS if cost in record.facts},
            "valid": selection_score(record.facts["metrics"]["valid"]["users"]),
            "test": entrant.figures[key],
        }
        for key, record in entrant.records.items()
    ]
    base = _reference(entrant, rivals, reference)
    test = {}
    for accounting in filter(entrant.counts, ACCOUNTINGS):
        figures: dict[str, dict[str, Any]] = {
            m: _spread(entrant.values(accounting, m)) for m in entrant.metrics
        }
        field = [rival for rival in rivals if rival.counts(accounting) and not rival.variant.apart]
        for metric, figure in figures.items():
            if entrant in field and len(field) > 1:
                best = max(field, key=lambda rival: np.mean(rival.values(accounting, metric)))
                figure["top"] = entrant is best or differences(entrant, best, accounting)[metric]["high"] >= 0
            if base and base.counts(accounting):
                figure |= differences(entrant, base, accounting)[metric]
        test[accounting] = {"targets": entrant.values(accounting, "targets")[0], **figures}
    return {
        "dataset": variant.dataset,
        "label": variant.label,
        "point": variant.point,
        "place": variant.place,
        "apart": variant.apart,
        "model": entrant.config.model.name,
        "memory": next((record.facts["memory"] for record in entrant.records.values()), None),
        "fingerprint": entrant.dataset.fingerprint,
        "missing": [seed for seed in variant.seeds if seed not in [run["seed"] for run in runs]],
        "valid": _spread([run["valid"] for run in runs]) if runs else None,
        "test": test,
        "versus": base and {"label": base.variant.label, "point": base.variant.point},
        "published": _published(variant),
        "settings": settings,
        "runs": runs,
    }


def _spread(values: list[float]) -> dict[str, Any]:
    return {"mean": float(np.mean(values)), "sd": float(np.std(values, ddof=1)) if len(values) > 1 else None}


def _reference(entrant: Entrant, rivals: list[Entrant], label: str | None) -> Entrant | None:
    """The reference row at the same point of the grid, or else at its usual one."""
    others = [rival for rival in rivals if rival.variant.label == label and rival is not entrant]
    alike = [rival for rival in others if rival.variant.point == entrant.variant.point]
    return next(iter(alike or [rival for rival in others if rival.variant.usual]), None)


def _benchmark(variant: Variant) -> str:
    """A user's file may share a benchmark's name, so the setting decides."""
    return (variant.config.data.path or "").strip().lower()


def _published(variant: Variant) -> dict[str, Any] | None:
    method = variant.config.model.name if variant.plain else variant.label
    data = variant.config.data
    row = None if variant.point.keys() - {PROTOCOL} else published_row(data, method)
    if not row or (row["accounting"] == "published" and not data.published):
        return None
    return {
        "label": MODELS[method].label if method in MODELS else method,
        **{key: row.get(key, "") for key in ("accounting", "published_in", "note")},
        **{metric: row[metric] / 100 for metric in METRICS if metric in row},
    }


def _statistics(entrants: Sequence[Entrant], published: dict[str, dict[str, float]]) -> list[Row]:
    return [
        {
            "dataset": name,
            "ours": sizes(entrant.dataset),
            "published": published.get(_benchmark(entrant.variant)),
        }
        for name, entrant in {entrant.variant.dataset: entrant for entrant in entrants}.items()
    ]
