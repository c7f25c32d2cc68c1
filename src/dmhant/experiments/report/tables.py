"""A study's results as tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from dmhant.data.benchmarks.catalogue import BENCHMARKS
from dmhant.evaluation.metrics import METRICS, label
from dmhant.experiments.report.markup import Bold, Italic, ReportTable
from dmhant.experiments.results import Results, Row
from dmhant.experiments.study import PROTOCOL, described

ACCOUNTING_NAMES = {"users": "real users", "published": "published accounting"}
LEGEND = (
    "Test figures in per cent, as mean ± standard deviation over seeds. Bold marks the best mean among "
    "comparable rows, together with every figure whose 95% interval against it includes zero. Intervals come "
    "from a paired bootstrap over test cascades, of the mean over the seeds that ran. Valid. is the mean "
    "of the six metrics on validation data. A frozen memory holds the training events; a live one also the "
    "earlier events of other validation and test cascades. Rows in italics are published figures, not ours."
)
_TITLES = {name: name.capitalize() for name in BENCHMARKS} | {"se-travel": "se-travel"}
_STATISTICS = {
    "users": "Users",
    "links": "Links",
    "friendship_density": "Links per user",
    "cascades": "Cascades",
    "mean_length": "Mean length",
    "interaction_density": "Events per user",
}


def name_of(row: Mapping[str, Any]) -> str:
    return described(row["label"], row["point"])


def title_of(dataset: str) -> str:
    return _TITLES.get(dataset, dataset)


def grouped(
    rows: Iterable[Row], key: Callable[[Row], Any] = lambda row: row["dataset"]
) -> dict[Any, list[Row]]:
    """Rows by data set or by another key, in order of first appearance."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def in_order(rows: Iterable[Row]) -> list[Row]:
    """As the study lists them, even those that the first data set lacks."""
    return sorted(rows, key=lambda row: row.get("place", 0))


def mean_and_sd(figure: Mapping[str, Any], digits: int = 2) -> str:
    return " ± ".join(
        f"{100 * value:.{digits}f}" for value in (figure["mean"], figure["sd"]) if value is not None
    )


def seeds_of(row: Row) -> str:
    done = len(row["runs"])
    return f"{done} of {done + len(row['missing'])}" if row["missing"] else str(done)


def figure_tables(
    rows: list[Row], accounting: str, bold: bool = True, metrics: Sequence[str] = METRICS
) -> list[ReportTable]:
    """A table for each data set that has figures under this accounting, with published rows under ours."""
    tables = []
    for dataset, members in grouped(rows).items():
        targets = {row["test"][accounting]["targets"] for row in members if accounting in row["test"]}
        if not targets:
            continue
        header = ["Method", "Memory", "Seeds", *map(label, metrics)]
        header += ["Valid."] * (accounting == "users") + ["Targets"] * (len(targets) > 1)
        lines, notes = [], []
        for row in members:
            if accounting in row["test"] or not row["runs"]:
                ours = _cells(row, accounting, bold, metrics)
                lines.append([ours.get(column, "–") for column in header])
            theirs = row["published"]
            if theirs and theirs["accounting"] == accounting and theirs.keys() & metrics:
                cells = {
                    label(metric): f"{100 * theirs[metric]:.2f}" for metric in metrics if metric in theirs
                }
                cells["Method"] = f"{theirs['label']}, published{' †' * bool(theirs['note'])}"
                lines.append([Italic(cells.get(column, "")) for column in header])
                notes += [f"† {theirs['label']}: {theirs['note']}."] * bool(theirs["note"])
        count = f", {min(targets):,} targets" if len(targets) == 1 else ""
        tables.append(
            ReportTable(
                f"{title_of(dataset)}, {ACCOUNTING_NAMES[accounting]}{count}", header, lines, notes, labels=2
            )
        )
    return tables


def _cells(row: Row, accounting: str, bold: bool, metrics: Sequence[str]) -> dict[str, str]:
    cells = {"Method": name_of(row), "Memory": row["memory"] or "–", "Seeds": seeds_of(row)}
    if figures := row["test"].get(accounting):
        cells |= {"Valid.": mean_and_sd(row["valid"]), "Targets": f"{figures['targets']:,}"}
        for metric in metrics:
            text = mean_and_sd(figures[metric])
            cells[label(metric)] = Bold(text) if bold and figures[metric].get("top") else text
    return cells


def interval_sign(figure: Mapping[str, float]) -> int:
    """1 if a difference's interval lies above zero, −1 if below, and 0 if it includes zero."""
    return (figure["low"] > 0) - (figure["high"] < 0)


def interval(figure: Mapping[str, float]) -> str:
    """A difference in points with its interval, in bold if that excludes zero."""
    text = "{:+.2f} ({:+.2f}, {:+.2f})".format(*(100 * figure[key] for key in ("difference", "low", "high")))
    text = text.replace("-", "−")
    return Bold(text) if interval_sign(figure) else text


def interval_tables(rows: list[Row], metrics: Sequence[str] = METRICS) -> list[ReportTable]:
    """One table of every row's difference from its reference, or none if no row has one."""
    lines = [
        [title_of(row["dataset"]), name_of(row), name_of(row["versus"])]
        + [interval(row["test"]["users"][metric]) for metric in metrics]
        for row in rows
        if row["runs"] and "difference" in row["test"]["users"][metrics[0]]
    ]
    header = ["Data", "Method", "Minus", *map(label, metrics)]
    title = "Paired differences on real users, in points, with 95% intervals"
    return [ReportTable(title, header, lines, ["Bold intervals exclude zero."], labels=3)] * bool(lines)


def own_figure(row: Row | None, metric: str, digits: int = 2) -> str:
    """Under the published accounting where the row has it, and else on real users."""
    test = row["test"] if row else {}
    return mean_and_sd(test.get("published", test["users"])[metric], digits) if test else "–"


def published_figure(figures: Row | None, metric: str, digits: int = 2) -> str:
    return Italic(f"{100 * figures[metric]:.{digits}f}" if figures and metric in figures else "")


def protocol_tables(rows: list[Row], metrics: Sequence[str] = ("hits@10", "map@10")) -> list[ReportTable]:
    """For each data set, a line for each protocol under its own accounting, and then the published row."""
    labels, tables = list(grouped(in_order(rows), lambda row: row["label"])), []
    for dataset, members in grouped(rows).items():
        lines = []
        for protocol, entries in grouped(members, lambda row: row["point"][PROTOCOL]).items():
            by_label = {row["label"]: row for row in entries}
            lines.append([protocol, *(own_figure(by_label.get(name), m) for name in labels for m in metrics)])
        published = {row["label"]: row["published"] for row in members if row["published"]}
        if published:
            cells = (published_figure(published.get(name), m) for name in labels for m in metrics)
            lines.append([Italic("published"), *cells])
        header = ["Protocol", *[*map(label, metrics)] * len(labels)]
        tables.append(ReportTable(f"{title_of(dataset)}, step by step", header, lines, groups=labels))
    return tables


def statistics_tables(results: Results) -> list[ReportTable]:
    def cells(sizes: Mapping[str, float]) -> list[str]:
        return [
            format(sizes[key], ",.2f" if "_" in key else ",.0f") if key in sizes else ""
            for key in _STATISTICS
        ]

    lines: list[list[str]] = []
    for entry in results["statistics"]:
        lines.append([title_of(entry["dataset"]), *cells(entry["ours"])])
        if entry["published"]:
            lines.append(
                [*map(Italic, [f"{title_of(entry['dataset'])}, published", *cells(entry["published"])])]
            )
    note = (
        "Ours are of the data as the runs use it, before cascades are cut. With data.users=cascades, as in "
        "the benchmark configs, users who are only in the graph are left out with their links."
    )
    return [ReportTable("The data sets", ["Data", *_STATISTICS.values()], lines, [note])] * bool(lines)


def tables_of(results: Results) -> list[ReportTable]:
    rows, metrics = results["rows"], results.get("metrics") or METRICS
    return [
        *statistics_tables(results),
        *protocol_tables(rows if results.get("diagnosis") else []),
        *figure_tables(rows, "users", metrics=metrics),
        *figure_tables(rows, "published", metrics=metrics),
        *interval_tables(rows, metrics),
    ]
