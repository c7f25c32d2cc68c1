"""Figures that others published, in per cent, exactly as printed; `note` marks misprints."""

import csv
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def published_rows() -> list[dict[str, Any]]:
    rows = csv.DictReader(
        files("dmhant.evaluation").joinpath("published.csv").read_text("utf-8").splitlines()
    )
    return [{key: float(text) if "@" in key else text for key, text in row.items() if text} for row in rows]


def published_row(dataset: str, method: str) -> dict[str, Any] | None:
    return next(
        (row for row in published_rows() if (row["dataset"], row["method"]) == (dataset, method)), None
    )
