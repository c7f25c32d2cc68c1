"""The table that closes a run."""

from collections.abc import Mapping
from typing import Any

from dmhant.evaluation.metrics import METRICS
from dmhant.evaluation.published import published_row
from dmhant.training.settings import Config

ACCOUNTINGS = (
    "The published accounting also scores an end-of-cascade symbol (and, on some sets, a repeat of the "
    "last user), so its figures are not all predictions of a user."
)


def label(metric: str) -> str:
    return metric.replace("hits", "Hits").replace("map", "MAP")


def closing_table(config: Config, dataset: str, metrics: Mapping[str, Any]) -> str:
    """Real-user figures, then ours under the published accounting, then the published ones."""
    name = config.model.name + (" (a reconstruction)" if config.model.name == "h-diffu" else "")
    title = f"{name} on {dataset}, {config.data.split} split, in per cent"
    if not metrics:
        return f"{name} on {dataset}: not scored yet."
    test = metrics.get("test", {})
    found = {
        "Validation, real users": metrics["valid"]["users"],
        "Test, real users": test.get("users"),
        "Test, published accounting": test.get("published"),
    }
    rows = {
        key: {k: v if k == "targets" else 100 * v for k, v in row.items()}
        for key, row in found.items()
        if row
    }
    # A file of the user's own may share a benchmark's name, so the setting decides.
    benchmark = (config.data.path or "").strip().lower()
    method = config.model.name if published_row(benchmark, config.model.name) else "dmhant"
    theirs = published_row(benchmark, method) or published_row(benchmark, "cascade-rnn")
    if theirs and theirs["accounting"] in test:
        rows[f"Published, {theirs['method']}"] = theirs
    lines = [title, f"{'':28}{'Targets':>9}" + "".join(f"{label(metric):>10}" for metric in METRICS)]
    for key, row in rows.items():
        cells = "".join(f"{row[metric]:10.2f}" if metric in row else f"{'-':>10}" for metric in METRICS)
        lines.append(f"{key:28}{format(row['targets'], ',') if 'targets' in row else '-':>9}{cells}")
    return "\n".join(lines + [ACCOUNTINGS] * ("published" in test))
