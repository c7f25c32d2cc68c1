"""Figures that others published, in per cent, exactly as printed; `note` marks misprints."""

import csv
from functools import cache
from importlib.resources import files
from typing import Any

from dmhant.data.settings import DataSettings

ACCOUNTINGS = (
    "The published accounting also scores an end-of-cascade symbol (and, on some sets, a repeat of the "
    "last user), so its figures are not all predictions of a user."
)


@cache
def published_rows() -> list[dict[str, Any]]:
    rows = csv.DictReader(
        files("dmhant.evaluation").joinpath("published.csv").read_text("utf-8").splitlines()
    )
    return [{key: float(text) if "@" in key else text for key, text in row.items() if text} for row in rows]


def _protocol(data: DataSettings) -> str | None:
    """`sieve` is the one that SIEVE states, and `usual` that of the earlier literature."""
    if data.candidates != "all" or data.copies != "keep":
        return None
    if data.min_length == 2:
        return "usual"
    return "sieve" if data.min_length == 5 and data.split == "random" else None


def published_row(data: DataSettings, method: str) -> dict[str, Any] | None:
    """A method's published figures on this data, if it is a benchmark under that publication's protocol."""
    # A file of the user's own may share a benchmark's name, so the setting decides.
    wanted = (data.path or "").strip().lower(), method, _protocol(data)
    rows = (row for row in published_rows() if (row["dataset"], row["method"], row["protocol"]) == wanted)
    return next(rows, None)


def published_beside(data: DataSettings, method: str) -> dict[str, Any] | None:
    """The method's own row, or else that of the method whose paper the benchmark is from."""
    return published_row(data, method) or published_row(data, "dmhant") or published_row(data, "cascade-rnn")
