"""Paired differences between two runs."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from dmhant.data.prepared import Prepared
from dmhant.evaluation.intervals import paired_differences
from dmhant.evaluation.metrics import METRICS, Ranks
from dmhant.runs.folder import RunFolder
from dmhant.runs.run import Run
from dmhant.util import progress
from dmhant.util.errors import RunError

RunSource = Run | str | PathLike[str]


def stored_ranks(run: str | PathLike[str]) -> dict[str, Ranks]:
    """A run folder's test ranks, by accounting. They need neither the model nor its weights."""
    folder = RunFolder(run)
    folder.manifest()
    if not folder.has("metrics.json"):
        raise RunError(f"{folder.path} has no test figures. Finish it with `dmhant train --resume`.")
    return folder.ranks()


def _opened(run: RunSource) -> tuple[str, dict[str, Ranks], Prepared]:
    if not isinstance(run, Run):
        return str(run), stored_ranks(run), RunFolder(run).read().data
    name = str(run.path or run.config.model.name)
    if not run.ranks:
        raise RunError(f"{name} has no test figures. Train it without test=False.")
    return name, run.ranks, run.data


def differences_of(
    first: RunSource, second: RunSource, metrics: str | Sequence[str] = METRICS
) -> dict[str, dict[str, Any]]:
    """By accounting: `targets`, `cascades`, and each metric's `paired_differences`, first minus second."""
    (first, ours, our_data), (second, theirs, their_data) = _opened(first), _opened(second)
    data = our_data, their_data
    prints = [prepared.source for prepared in data]
    if prints[0] != prints[1]:
        raise RunError(
            f"{first} and {second} are runs of different data (fingerprints {prints[0]} and {prints[1]}). "
            "Train both on the same data and graph."
        )
    shared = [
        name for name in ours if name in theirs and np.array_equal(ours[name].cascade, theirs[name].cascade)
    ]
    if "users" not in shared or data[0].context.known_only != data[1].context.known_only:
        raise RunError(
            f"{first} and {second} were tested on different targets. "
            "Train both with the same data.split, data.split_seed, data.max_length and evaluation rules."
        )
    if len(shared) < len(ours | theirs):
        progress.note("Only real users are compared: the runs do not share a published accounting.")
    return {
        name: {
            "targets": len(ours[name].cascade),
            "cascades": len(np.unique(ours[name].cascade)),
            **paired_differences(ours[name], theirs[name], metrics=metrics),
        }
        for name in shared
    }
