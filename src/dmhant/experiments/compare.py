"""Paired differences between two run folders."""

from os import PathLike
from typing import Any

import numpy as np

from dmhant.evaluation.intervals import paired_differences
from dmhant.runs.folder import RunFolder
from dmhant.util import progress
from dmhant.util.errors import RunError


def compare(first: str | PathLike[str], second: str | PathLike[str]) -> dict[str, dict[str, Any]]:
    """By accounting: `targets`, `cascades`, and each metric's `paired_differences`, first minus second."""
    folders = RunFolder(first), RunFolder(second)
    for folder in folders:
        folder.manifest()
        if not folder.has("metrics.json"):
            raise RunError(f"{folder.path} has no test figures. Finish it with `dmhant train --resume`.")
    data = [folder.read().data for folder in folders]
    prints = [prepared.source for prepared in data]
    if prints[0] != prints[1]:
        raise RunError(
            f"{first} and {second} are runs of different data (fingerprints {prints[0]} and {prints[1]}). "
            "Train both on the same data and graph."
        )
    ours, theirs = (folder.ranks() for folder in folders)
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
            **paired_differences(ours[name], theirs[name]),
        }
        for name in shared
    }
