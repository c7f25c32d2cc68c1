"""Whether each claim of the paper held, judged by the intervals of DMHANT against its rivals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from dmhant.evaluation.metrics import METRICS, label
from dmhant.experiments.report.markup import as_markdown
from dmhant.experiments.report.tables import interval_sign, name_of, title_of
from dmhant.experiments.results import Results, Row
from dmhant.models.registry import MODELS

_BASELINES = ("deep-diffuse", "ndm", "forest", "inf-vae", "dyhgcn", "ce-gcn", "h-diffu")


class Claim(NamedTuple):
    """The paper says that the reference row is ahead of each rival, on each of these metrics."""

    text: str
    metrics: Sequence[str]
    is_rival: Callable[[Row], bool]


CLAIMS = {
    "baselines": Claim(
        "DMHANT beats each of the paper's baselines",
        METRICS,
        lambda row: row["model"] in _BASELINES and not MODELS[row["model"]].reconstruction,
    ),
    "modules": Claim("Each module helps", METRICS, lambda row: row["label"].startswith("w/o ")),
    "robustness": Claim(
        "DropMessage is more robust than dropout",
        ["hits@100"],
        lambda row: (
            row["settings"]["model"].get("drop") == "features" and row["settings"]["data"]["noise"] > 0
        ),
    ),
    "width": Claim(
        "64 is the best width", ["hits@100"], lambda row: row["point"].get("model.width", 64) != 64
    ),
}


def _outcomes(claim: Claim, rows: list[Row], accounting: str) -> dict[str, list[Row]]:
    """The rival of each comparison, by where DMHANT stands."""
    found: dict[str, list[Row]] = {"ahead": [], "within noise": [], "behind": [], "not run": []}
    for row in filter(claim.is_rival, rows):
        for metric in claim.metrics:
            figure = row["test"].get(accounting, {}).get(metric, {})
            side = (
                ("within noise", "behind", "ahead")[interval_sign(figure)]
                if "difference" in figure
                else "not run"
            )
            found[side].append(row)
    return found


def _verdict(found: dict[str, list[Row]]) -> str:
    if found["behind"]:
        return "did not hold"
    if not (found["ahead"] or found["within noise"]):
        return "not run yet"
    return ("within noise" if found["within noise"] else "held") + " so far" * bool(found["not run"])


def claim_line(name: str, results: Results | None) -> str:
    """A line of Markdown. A claim held if all intervals favour DMHANT, and did not if any is against it."""
    claim, rows = CLAIMS[name], results["rows"] if results else []
    found = _outcomes(claim, rows, "users")
    line = f"**{claim.text}: {_verdict(found)}.**"
    if not results or _verdict(found) == "not run yet":
        return line
    line += " Only the chosen data sets and models were judged." * results["narrowed"]
    metrics = label(claim.metrics[0]) if len(claim.metrics) == 1 else "all six metrics"
    counts = ", ".join(f"{len(rivals)} {side}" for side, rivals in found.items() if rivals)
    line += f" Comparisons on real users, by {metrics}: {counts}."
    if winners := dict.fromkeys(f"{name_of(row)} on {title_of(row['dataset'])}" for row in found["behind"]):
        line += f" It is behind {as_markdown('; '.join(winners))}."
    if (published := _verdict(_outcomes(claim, rows, "published"))) != "not run yet":
        line += f" Under the published accounting: {published}."
    return line
