"""The report's charts. They hold no text of the user's, which a chart's font may lack."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

OURS, OTHERS = "#0072B2", "#BCC2C8"
WIDTH = 8.6  # Inches


def bars(panels: Mapping[str, Mapping[str, float]], form: str, ours: str | None = None) -> Figure:
    """A panel of labelled bars for each title. If `ours` is given, only that bar has colour."""
    figure = Figure(figsize=(WIDTH, 0.65 + 0.3 * max(map(len, panels.values()))), layout="constrained")
    for axes, title in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        _bar_panel(axes, panels[title], form, ours)
        axes.set_title(title, loc="left", fontsize=10)
    return figure


def _bar_panel(axes: Axes, values: Mapping[str, float], form: str, ours: str | None) -> None:
    colours = [OURS if ours in (None, name) else OTHERS for name in values]
    drawn = axes.barh(range(len(values)), list(values.values()), 0.7, color=colours)
    axes.bar_label(drawn, [format(value, form) for value in values.values()], padding=3, fontsize=9)
    axes.set_yticks(range(len(values)), list(values), fontsize=9, parse_math=False)
    axes.set(xticks=[], xlim=(0, 1.3 * max(values.values()) or 1), ylim=(len(values) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def reliability(groups: Sequence[Mapping[str, Any]]) -> Figure:
    """Each group's observed share against its mean chance, with two standard errors."""
    count, expected, observed = (
        np.array([group[key] for group in groups]) for key in ("predictions", "expected", "observed")
    )
    chance, share = expected / count, observed / count
    low, high = min(chance.min(), share[share > 0].min(initial=1)) / 2, 1
    figure = Figure(figsize=(4.6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([low, high], [low, high], color=OTHERS, label="Exactly right")
    error = 2 * np.sqrt(expected * (1 - chance)) / count
    axes.errorbar(chance, share.clip(min=low), error, fmt="o", color=OURS, label="The model")
    axes.set(xscale="log", yscale="log", xlabel="Chance given", ylabel="Share who came next")
    axes.set(xlim=(low, high), ylim=(low / 1.15, high))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
        axis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    return figure
