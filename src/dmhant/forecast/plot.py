"""A cascade's growth so far, and the forecast's band."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dmhant.evidence.explain import UNITS
from dmhant.forecast.growth import Sizes
from dmhant.util.text import printable, shortened


def growth_figure(
    name: str, ages: np.ndarray, ahead: np.ndarray, sizes: Sizes, seconds_per_unit: float | None
) -> Figure:
    """`ages` are the cascade's at its events, and `ahead` those of the `sizes`, from now on."""
    label, factor = "Time", 1.0
    if seconds_per_unit:
        unit = next(
            (unit for unit, seconds in UNITS.items() if ahead[-1] * seconds_per_unit >= 3 * seconds), "second"
        )
        label, factor = f"{unit.capitalize()}s", seconds_per_unit / UNITS.get(unit, 1)
    figure, so_far, ahead = Figure(figsize=(7, 4), layout="constrained"), len(ages), ahead * factor
    axes = figure.subplots()
    axes.step([*ages * factor, ahead[0]], [*range(1, so_far + 1), so_far], "k", where="post", label="So far")
    axes.plot(ahead, so_far + sizes.size, "C0", label="Forecast")
    axes.fill_between(ahead, so_far + sizes.low, so_far + sizes.high, alpha=0.2, label="80% interval")
    axes.axvline(ahead[0], color="grey", linestyle=":")
    axes.set(xlabel=f"{label} since the root", ylabel="Users", ylim=(0, None))
    axes.set_title(shortened(printable(name), 70), parse_math=False)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    return figure
