"""The table and the verdict that close a run."""

from collections.abc import Mapping
from typing import Any

from dmhant.evaluation.metrics import METRICS, label
from dmhant.evaluation.published import ACCOUNTINGS, published_beside
from dmhant.models.registry import spec_of
from dmhant.runs.comparison import METRIC
from dmhant.training.settings import Config
from dmhant.util.text import plain_table

VERDICTS = {
    "better": "{model} is better than the best simple rule, {rule}.",
    "no better": "{model} is no better than the best simple rule, {rule}.",
    "too few targets": (
        "There are too few targets to tell whether {model} is better than the best simple rule, {rule}."
    ),
}


def figure_cells(figures: Mapping[str, float], per_cent: float = 100) -> dict[str, Any]:
    """A row of a table: the number of targets, and each metric in per cent."""
    targets = f"{figures['targets']:,}" if "targets" in figures else "-"
    return {"Targets": targets} | {
        label(m): f"{per_cent * figures[m]:.2f}" if m in figures else "-" for m in METRICS
    }


def closing_table(
    config: Config, dataset: str, live: bool, metrics: Mapping[str, Any], comparison: Mapping[str, Any] | None
) -> str:
    """Real-user figures, then those of the best simple rule or under the published accounting."""
    model = config.model.name
    name = model + " (a reconstruction)" * spec_of(model).reconstruction
    if not metrics:
        return f"{name} on {dataset}: not scored yet."
    test = metrics.get("test", {})
    found = {
        "Validation, real users": metrics["valid"]["users"],
        "Test, real users": test.get("users"),
        "Test, published accounting": test.get("published"),
        **({f"Test, {comparison['rule']}": comparison["metrics"]} if comparison else {}),
    }
    rows = [{"": key, **figure_cells(figures)} for key, figures in found.items() if figures]
    if (theirs := published_beside(config.data, model)) and theirs["accounting"] in test:
        rows.append({"": f"Published, {theirs['method']}", **figure_cells(theirs, per_cent=1)})
    lines = [
        f"{name} on {dataset}, {config.data.split} split, {'live' if live else 'frozen'} memory, in per cent",
        plain_table(rows, right=list(rows[0])[1:]),
        *[ACCOUNTINGS] * ("published" in test),
    ]
    if (share := test.get("users", {}).get("newcomers")) is not None:
        lines.append(
            f"Newcomers are {share:.1%} of the test targets. Nobody could know them, so each is a miss."
        )
    if dataset in spec_of(model).trained_on:
        lines.append(
            f"Its weights learnt from the training events of {dataset}, so this is no test on new data."
        )
    if comparison:
        gap = {key: 100 * value for key, value in comparison["differences"][METRIC].items()}
        lines.append(
            f"{label(METRIC)} less the rule's, on the same targets and memory: {gap['difference']:+.2f} "
            f"(95% interval {gap['low']:+.2f} to {gap['high']:+.2f})."
        )
        lines.append(VERDICTS[comparison["verdict"]].format(model=model, rule=comparison["rule"]))
    return "\n".join(lines)
