"""The learning curve."""

from itertools import groupby
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator


def learning_curve(history: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(10, 3), layout="constrained")
    panels = {
        "loss": ("Training loss", 1),
        "hits@100": ("Validation Hits@100 (%)", 100),
        "map@100": ("Validation MAP@100 (%)", 100),
    }
    for axes, (key, (title, scale)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for stage, group in groupby(history, lambda record: record.get("stage")):
            records = list(group)
            axes.plot(
                [r["epoch"] for r in records], [scale * r[key] for r in records], marker=".", label=stage
            )
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if any("stage" in record for record in history):
        figure.axes[0].legend()
    return figure
