"""What is in a data set: the paper's Table 1, the split, and all that was set aside."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from dmhant.data.dataset import UNUSED, Dataset
from dmhant.data.prepared import Prepared
from dmhant.data.read.raw import RawCascades
from dmhant.util.errors import ConfigError, DataError, DmhantError
from dmhant.util.files import whole_file

AS_READ = ("cascades", "users", "events", "edges")
SHOWN_EVENTS, SHOWN_USERS = 10, 5
FEWEST_CASCADES = 10  # With fewer, to be in most of them says nothing.


def sizes(dataset: Dataset) -> dict[str, float]:
    """The paper's Table 1: the data as it is used, before any cut."""
    lengths = dataset.cascades.lengths[dataset.parts != UNUSED]
    events, links = int(lengths.sum()), dataset.edges.shape[1]
    return {
        "users": dataset.n_users,
        "links": links,
        "friendship_density": links / dataset.n_users,
        "cascades": len(lengths),
        "mean_length": events / max(len(lengths), 1),
        "interaction_density": events / dataset.n_users,
    }


def describe(dataset: Dataset) -> dict[str, Any]:
    """Plain values, fit for JSON. `cascades`, `users`, `events` and `edges` are as read, before any cut.

    If the data is too small to split, a note says so, and what depends on the split is None.
    """
    counts, settings, ubiquitous = dataset.counts, dataset.settings, _in_most_cascades(dataset)
    summary: dict[str, Any] = {
        "name": dataset.name,
        **{key: counts[key] for key in AS_READ},
        "clock": settings.clock,
        "split": settings.split,
        "max_length": settings.max_length,
        "used": sizes(dataset),
        "splits": None,
        "unseen_test_targets": None,
        "rules": None,
        "in_most_cascades": ubiquitous,
        "set_aside": {key: count for key, count in counts.items() if key not in AS_READ},
        "notes": list(dataset.notes),
    }
    summary["notes"] += [
        f"The user {user!r} is in {share:.0%} of the cascades. If that is a bot or a placeholder, add it to "
        "data.ignore_users."
        for user, share in ubiquitous.items()
    ]
    try:
        data = Prepared.of(dataset)
    except DataError as error:
        summary["notes"].append(str(error))
        return summary
    train, _, test = data.splits.parts()
    summary["splits"] = {
        name: {"cascades": len(part), "targets": part.n_targets} for name, part in vars(data.splits).items()
    }
    unseen = np.isin(test.users[test.is_target], train.users, invert=True)
    summary["unseen_test_targets"] = float(unseen.mean())
    summary["rules"] = _findings(data)
    summary["notes"] += data.notes()
    return summary


def _findings(data: Prepared) -> dict[str, float | None]:
    """What each evaluation rule found; None where the settings or the split leave it out."""
    dataset, test = data.dataset, data.splits.test
    newcomers = float(data.newcomers(test).sum() / test.n_targets)
    return {
        "newcomers": newcomers if data.context.known_only else None,
        "tied_events": dataset.counts.get("tied_events", 0) if dataset.settings.ties == "shuffled" else None,
        "copied_events": data.findings.get("copied_events"),
        "twin_cascades": data.findings.get("twin_cascades"),
        "future_edges": data.findings.get("future_edges", 0)
        if dataset.settings.cascade_edges == "past"
        else None,
        "cascades_past_window": int((dataset.cascades.lengths > data.context.max_length).sum()),
    }


def _in_most_cascades(dataset: Dataset) -> dict[str, float]:
    """The most active of the users who are in more than half of the cascades, with their shares."""
    if len(dataset.cascades) < FEWEST_CASCADES:
        return {}
    shares = np.bincount(dataset.cascades.users) / len(dataset.cascades)
    users = np.flatnonzero(shares > 0.5)
    users = users[np.argsort(-shares[users], kind="stable")[:SHOWN_USERS]]
    return dict(zip(dataset.user_ids[users].tolist(), shares[users].tolist(), strict=True))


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


def plot(dataset: Dataset, path: Path | None = None, titled: bool = True) -> Any:
    """A Matplotlib figure of lengths, activity, followers and waits, saved to `path` if one is given."""
    from matplotlib.figure import Figure

    cascades, unit = dataset.cascades, "seconds" if dataset.seconds_per_unit == 1 else "time"
    panels = [
        ("Cascade length", "users", "cascades", cascades.lengths),
        ("Activity", "cascades joined", "users", np.bincount(cascades.users, minlength=dataset.n_users)),
        ("Followers", "followers", "users", np.bincount(dataset.edges[1], minlength=dataset.n_users)),
        ("Wait for the next user", unit, "waits", np.diff(cascades.times)[cascades.position[1:] > 0]),
    ]
    panels = [panel for panel in panels if (panel[-1] > 0).any()]
    figure = Figure(figsize=(3.4 * len(panels), 3.4), layout="constrained")
    if titled:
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
