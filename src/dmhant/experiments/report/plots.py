"""A study's results as figures: curves over each numeric grid key, and one chart of all other rows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from dmhant.evaluation.metrics import label
from dmhant.experiments.report.tables import grouped, in_order, name_of, title_of
from dmhant.experiments.results import Results, Row
from dmhant.experiments.study import as_typed, described, words

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
}
_REFERENCE, _OTHERS = "#D55E00", "#BCC2C8"
_CURVES = ("#0072B2", "#56B4E9", "#009E73", "#CC79A7", "#F0C442", "#555555", "#999999")
_MARKERS = "osD^vP"
_SHOWN = ("hits@100", "map@100")  # Of a study that names its metrics, the first and the last are shown.


def plots_of(results: Results) -> dict[str, Figure]:
    """The figures by file name, from the rows that have runs. The reference row stands out."""
    named = results.get("metrics") or _SHOWN
    shown = list(dict.fromkeys([named[0], named[-1]])), results["reference"]
    by_axis = grouped((row for row in results["rows"] if row["runs"]), _axis)
    with rc_context(_STYLE):
        return {
            re.sub(r"\W", "-", key or "methods"): _curves(rows, key, *shown) if key else _bars(rows, *shown)
            for key, rows in by_axis.items()
        }


def _axis(row: Row) -> str:
    """The first grid key whose value is a number, if any."""
    return next((key for key, value in row["point"].items() if type(value) in (int, float)), "")


def _values(rows: list[Row], metric: str) -> np.ndarray:
    """Means and deviations, in per cent."""
    figures = [row["test"]["users"][metric] for row in rows]
    return 100 * np.array([[figure["mean"], figure["sd"] or 0] for figure in figures]).T


def _panels(
    rows: list[Row], metrics: Sequence[str], height: float, marks: str, **shared: Any
) -> tuple[Figure, list[Any]]:
    """A column for each data set and a row for each metric, as (axes, rows, metric)."""
    sets = grouped(rows)
    figure = Figure(figsize=(2.6 + 2.8 * len(sets), len(metrics) * height + 0.6), layout="constrained")
    grid = figure.subplots(len(metrics), len(sets), squeeze=False, **shared)
    for axes, dataset in zip(grid[0], sets, strict=True):
        axes.set_title(title_of(dataset), fontweight="bold")
    note = f"Real users of the test sets. {marks}: ± one deviation over seeds, where several ran."
    figure.supxlabel(note, fontsize=8, color="#555555")
    return figure, [
        (axes, members, metric)
        for line, metric in zip(grid, metrics, strict=True)
        for axes, members in zip(line, sets.values(), strict=True)
    ]


def _bars(rows: list[Row], metrics: Sequence[str], reference: str | None) -> Figure:
    names = list(grouped(in_order(rows), name_of))
    figure, panels = _panels(rows, metrics, 0.8 + 0.21 * len(names), "Whiskers", sharey=True)
    for axes, members, metric in panels:
        means, deviations = _values(members, metric)
        places = [names.index(name_of(row)) for row in members]
        colours = [_REFERENCE if row["label"] == reference else _OTHERS for row in members]
        axes.barh(places, means, 0.72, color=colours)
        for place, mean, deviation in zip(places, means, deviations, strict=True):
            if deviation:
                axes.errorbar(mean, place, xerr=deviation, color="#222222", linewidth=0.9, capsize=2)
            where = {"xytext": (4, 0), "textcoords": "offset points", "va": "center"}
            axes.annotate(f"{mean:.1f}", (mean + deviation, place), fontsize=8, **where)
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel=f"{label(metric)} (%)", ylim=(len(names) - 0.4, -0.6))
        axes.margins(x=0.15)
        axes.tick_params(axis="y", length=0)
    return figure


def _curves(rows: list[Row], key: str, metrics: Sequence[str], reference: str | None) -> Figure:
    def curve_of(row: Row) -> str:
        return described(
            row["label"], {other: value for other, value in row["point"].items() if other != key}
        )

    names, ticks = list(grouped(rows, curve_of)), sorted({row["point"][key] for row in rows})
    figure, panels = _panels(rows, metrics, 2.3, "Bands or whiskers")
    handles, ours = {}, list(grouped((row for row in rows if row["label"] == reference), curve_of))
    for axes, members, metric in panels:
        for name, points in grouped(sorted(members, key=lambda row: row["point"][key]), curve_of).items():
            number, places = names.index(name), [row["point"][key] for row in points]
            means, deviations = _values(points, metric)
            # Several curves of the reference need colours of their own, so there only the width tells.
            colour = _REFERENCE if ours == [name] else _CURVES[number % len(_CURVES)]
            marker, width = _MARKERS[number % len(_MARKERS)], 2.4 if name in ours else 1.2
            (handles[name],) = axes.plot(places, means, color=colour, marker=marker, markersize=4, lw=width)
            low, high = means - deviations, means + deviations
            if all(len(row["runs"]) > 1 for row in points):
                axes.fill_between(places, low, high, color=colour, alpha=0.18, lw=0)
            else:  # A band that narrowed to a point with one seed would show that point as certain.
                axes.vlines(places, low, high, color=colour, linewidth=1)
        if ticks[0] > 0 and ticks[-1] >= 8 * ticks[0]:
            axes.set_xscale("log")
        axes.set_xticks(ticks, map(as_typed, ticks))
        axes.set_xticks([], minor=True)
        axes.set(xlabel=words(key).capitalize(), ylabel=f"{label(metric)} (%)")
        axes.grid()
    figure.legend(handles.values(), handles.keys(), loc="outside right upper", frameon=False)
    return figure
