"""The two tables of a paper, with data sets side by side: accuracy, and cost."""

import re
from collections.abc import Callable, Sequence
from statistics import mean
from string import ascii_lowercase

from dmhant.evaluation.intervals import holm
from dmhant.evaluation.metrics import label
from dmhant.experiments.report.markup import Bold, Cell, Marked, ReportTable, Underlined
from dmhant.experiments.report.tables import grouped, in_order, name_of, title_of
from dmhant.experiments.results import Results, Row

SHOWN = ("hits@10", "hits@100", "map@100")  # Unless the study names its metrics. More would not fit a page.
LEVEL = 0.05
NONE = "–"


def paper_tables(results: Results) -> dict[str, ReportTable]:
    """By file name; none until a run is finished."""
    finished = any(row["runs"] for row in results["rows"])
    return {"accuracy": accuracy_table(results), "cost": cost_table(results)} if finished else {}


def accuracy_table(results: Results) -> ReportTable:
    metrics, reference = results.get("metrics") or SHOWN, results["reference"]
    datasets, rows = list(grouped(results["rows"])), [row for row in results["rows"] if row["runs"]]
    contests = grouped((row for row in rows if not row.get("apart")), lambda row: row["contest"])
    tested = [(row, metric) for row in rows for metric in metrics if "p" in row["test"]["users"][metric]]
    corrected = holm([row["test"]["users"][metric]["p"] for row, metric in tested])
    significant = {(id(row), metric) for (row, metric), p in zip(tested, corrected, strict=True) if p < LEVEL}

    def figures(row: Row) -> list[Cell]:
        rivals = [] if row.get("apart") else contests[row["contest"]]
        live = "†" * (row["memory"] == "live")
        return [
            Marked(_ranked(row, rivals, metric), "*" * ((id(row), metric) in significant) + live)
            for metric in metrics
        ]

    lines, rules, improved = list[list[Cell]](), [], False
    for block in _blocks(results["rows"]):
        rules.append(len(lines))
        lines += _lines(block, datasets, figures, len(metrics))
        ours = [row for row in block if row["runs"] and row["label"] == reference and not row["versus"]]
        gains = [
            _improvement(grouped(ours).get(dataset, []), contests, metric)
            for dataset in datasets
            for metric in metrics
        ]
        if set(gains) != {NONE}:
            rules, improved = [*rules, len(lines)], True
            lines.append(["Improvement", *gains])
    apart = dict.fromkeys(name_of(row) for row in rows if row.get("apart"))
    notes = {
        "The best figure is in bold, and the second is underlined.": any(
            len(c) > 1 for c in contests.values()
        ),
        "Rows are compared within their group.": len(_blocks(results["rows"])) > 1,
        f"Not ranked: {'; '.join(apart)}.": apart,
        f"An asterisk marks a significant difference from {reference} (p < {LEVEL} in a two-sided paired "
        f"t-test over test cascades and seeds, with Holm's correction for {len(tested)} "
        f"comparison{'s' * (len(tested) > 1)}).": tested,
        f"Improvement is the relative difference of {reference} from the best other row.": improved,
        "A dagger marks a live memory, which also holds the earlier events of other validation and test "
        "cascades; the other memories are frozen after training.": any(r["memory"] == "live" for r in rows),
        "Some runs are not finished.": any(row["missing"] for row in results["rows"]),
    }
    return ReportTable(
        _caption(results, "test accuracy in per cent", rows),
        ["Method", *[*map(label, metrics)] * len(datasets)],
        lines,
        [note for note, applies in notes.items() if applies],
        groups=[*map(title_of, datasets)],
        rules=rules[1:],
        key=_key(results, "accuracy"),
    )


def cost_table(results: Results) -> ReportTable:
    datasets, rows = list(grouped(results["rows"])), [row for row in results["rows"] if row["runs"]]
    columns = {
        "Parameters": ("parameters", 1, ",.0f"),
        "Seconds": ("seconds", 1, ",.1f"),
        "MiB": ("peak_bytes", 2**20, ",.0f"),
    }
    notes = [
        "Seconds are those of a whole run: training with its validation, and the test.",
        "MiB is its peak resident memory, beyond that of the loaded libraries and data.",
    ]
    if any("peak_card_bytes" in run for row in rows for run in row["runs"]):
        columns["GPU MiB"] = "peak_card_bytes", 2**20, ",.0f"
        notes.append("GPU MiB is the most that PyTorch allocated on the card.")

    machines = results["hardware"]
    letters = dict(zip(machines, ascii_lowercase, strict=False)) if len(machines) > 1 else {}
    listed = "; ".join(f"({letters[name]}) {name}" if name in letters else name for name in machines)
    notes.append(f"Hardware: {listed}." + " Compare seconds only where their letters agree." * bool(letters))

    def cost(row: Row, key: str, unit: int, form: str) -> Cell:
        values = [run[key] for run in row["runs"] if key in run]
        if not values:
            return NONE
        figure = format(mean(values) / unit, form)
        if key == "seconds" and letters:
            return Marked(figure, "".join(sorted({letters.get(run["hardware"], "") for run in row["runs"]})))
        return figure

    def costs(row: Row) -> list[Cell]:
        return [cost(row, *column) for column in columns.values()]

    return ReportTable(
        _caption(results, "the cost of a run", rows),
        ["Method", *[*columns] * len(datasets)],
        [line for block in _blocks(results["rows"]) for line in _lines(block, datasets, costs, len(columns))],
        notes,
        groups=[*map(title_of, datasets)],
        key=_key(results, "cost"),
    )


def _blocks(rows: list[Row]) -> list[list[Row]]:
    """The rows in groups that are never compared with each other, such as one for each split."""
    blocks: list[set[str]] = []
    for contest in grouped(rows, lambda row: row["contest"]).values():
        names = set(map(name_of, contest))
        blocks = [b for b in blocks if not b & names] + [names.union(*(b for b in blocks if b & names))]
    return list(
        grouped(rows, lambda row: next(n for n, b in enumerate(blocks) if name_of(row) in b)).values()
    )


def _lines(
    rows: list[Row], datasets: Sequence[str], cells: Callable[[Row], list[Cell]], width: int
) -> list[list[Cell]]:
    """A line for each method in the study's order, with `width` cells for each data set."""
    lines = []
    for name, members in grouped(in_order(rows), name_of).items():
        found = {row["dataset"]: cells(row) for row in members if row["runs"]}
        lines.append([name, *(cell for dataset in datasets for cell in found.get(dataset, [NONE] * width))])
    return lines


def _mean(row: Row, metric: str) -> float:
    return 100 * row["test"]["users"][metric]["mean"]


def _ranked(row: Row, rivals: list[Row], metric: str) -> str:
    """Figures that are printed alike share their place."""
    text, printed = f"{_mean(row, metric):.2f}", [f"{_mean(rival, metric):.2f}" for rival in rivals]
    place = sum(float(other) > float(text) for other in printed)
    return (Bold, Underlined)[place](text) if place < 2 and len(rivals) > 1 else text


def _improvement(references: list[Row], contests: dict[int, list[Row]], metric: str) -> str:
    if len(references) != 1:
        return NONE
    (ours,) = references
    others = [_mean(row, metric) for row in contests.get(ours["contest"], []) if row is not ours]
    return f"{_mean(ours, metric) / max(others) - 1:+.1%}".replace("-", "−") if any(others) else NONE


def _caption(results: Results, subject: str, rows: list[Row]) -> str:
    counts = [len(row["runs"]) for row in rows]
    span = " to ".join(map(str, dict.fromkeys([min(counts), max(counts)])))
    titled = results["title"] != results["study"]
    start = f"{results['title'].rstrip('.')}: {subject}" if titled else subject.capitalize()
    return f"{start}, from one seed" if span == "1" else f"{start}, as the mean over {span} seeds"


def _key(results: Results, table: str) -> str:
    return f"tab:{re.sub(r'[^A-Za-z0-9]+', '-', results['study'])}-{table}"
