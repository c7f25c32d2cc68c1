"""What is in a data set: the paper's Table 1, the split, and all that was set aside."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from dmhant.data.dataset import UNUSED, Dataset
from dmhant.data.read.raw import RawCascades
from dmhant.data.splits import split
from dmhant.util.errors import ConfigError, DataError, DmhantError
from dmhant.util.files import whole_file

AS_READ = ("cascades", "users", "events", "edges")
SHOWN_EVENTS = 10


def describe(dataset: Dataset) -> dict[str, Any]:
    """Plain values, fit for JSON. `cascades`, `users`, `events` and `edges` are as read, before any cut.

    `splits` and `unseen_test_targets` are None, and a note says why, if the data is too small to split.
    """
    counts, settings = dataset.counts, dataset.settings
    lengths = dataset.cascades.lengths[dataset.parts != UNUSED]
    events, links = int(lengths.sum()), dataset.edges.shape[1]
    summary: dict[str, Any] = {
        "name": dataset.name,
        **{key: counts[key] for key in AS_READ},
        "clock": settings.clock,
        "split": settings.split,
        "max_length": settings.max_length,
        "used": {
            "users": dataset.n_users,
            "links": links,
            "friendship_density": links / dataset.n_users,
            "cascades": len(lengths),
            "mean_length": events / max(len(lengths), 1),
            "interaction_density": events / dataset.n_users,
        },
        "splits": None,
        "unseen_test_targets": None,
        "set_aside": {key: count for key, count in counts.items() if key not in AS_READ},
        "notes": list(dataset.notes),
    }
    try:
        parts = split(dataset)
    except DataError as error:
        summary["notes"].append(str(error))
        return summary
    summary["splits"] = {
        name: {"cascades": len(part), "targets": part.n_targets} for name, part in vars(parts).items()
    }
    targets = parts.test.users[parts.test.is_target]
    summary["unseen_test_targets"] = float(np.isin(targets, parts.train.users, invert=True).mean())
    return summary


def first_cascade(raw: RawCascades) -> dict[str, Any]:
    """The start of the input's first cascade as it was read, so that a misreading is seen at once."""
    shown = slice(min(raw.offsets[1], SHOWN_EVENTS))

    def as_read(time: float) -> float | str | None:
        if np.isnan(time):
            return None
        return (
            f"{datetime(1970, 1, 1) + timedelta(seconds=time)} UTC"
            if raw.dated and -6e10 < time < 2e11
            else time
        )

    return {
        "first_cascade": raw.names.take(raw.codes[shown]).to_pylist(),
        "first_cascade_times": [as_read(time) for time in raw.times[shown].tolist()],
        "first_cascade_id": "#" * (not raw.named) + raw.cascade_ids[0],
        "first_cascade_length": int(raw.offsets[1]),
    }


def plot(dataset: Dataset, path: Path | None = None) -> Any:
    """A Matplotlib figure of lengths, activity, followers and waits, saved to `path` if one is given."""
    from matplotlib.figure import Figure

    cascades = dataset.cascades
    panels = [
        ("Cascade length", "users", "cascades", cascades.lengths),
        ("Activity", "cascades joined", "users", np.bincount(cascades.users, minlength=dataset.n_users)),
        ("Followers", "followers", "users", np.bincount(dataset.edges[1], minlength=dataset.n_users)),
        ("Wait for the next user", "time", "waits", np.diff(cascades.times)[cascades.position[1:] > 0]),
    ]
    panels = [panel for panel in panels if (panel[-1] > 0).any()]
    figure = Figure(figsize=(3.4 * len(panels), 3.4), layout="constrained")
    figure.suptitle(dataset.name, parse_math=False)
    for place, panel in enumerate(panels, 1):
        _tail(figure.add_subplot(1, len(panels), place), *panel)
    if path is not None:
        _save(figure, Path(path))
    return figure


def _tail(axes: Any, title: str, unit: str, things: str, values: np.ndarray) -> None:
    """The share of values that reach each level, at up to 200 levels."""
    values = np.sort(values[~np.isnan(values)])
    positive = values[values > 0]
    grid = np.geomspace(positive[0], positive[-1], 200).clip(max=positive[-1])
    levels = np.unique(positive[np.searchsorted(positive, grid)])
    shares = 1 - np.searchsorted(values, levels) / len(values)
    axes.plot(levels, shares, ".", markersize=4)
    axes.set(
        title=title,
        xlabel=unit,
        ylabel=f"share of {things} at or above",
        xscale="log" if levels[-1] > 30 * levels[0] else "linear",
        yscale="log" if shares[0] > 30 * shares[-1] else "linear",
    )
    axes.grid(alpha=0.3)


def _save(figure: Any, path: Path) -> None:
    kind = path.suffix[1:].lower()
    if kind not in ("png", "pdf", "svg", "jpg", "jpeg"):
        raise ConfigError(f"{path}: the name of a plot must end in .png, .pdf, .svg or .jpg.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(path) as file:
            figure.savefig(file, format=kind, dpi=150)
    except OSError as error:
        raise DmhantError(f"{path} cannot be written: {error.strerror}.") from None
