"""The store of finished runs: one small record each, found by its settings and its data."""

import json
import shutil
import zipfile
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dmhant.evaluation.metrics import Ranks
from dmhant.util import progress
from dmhant.util.files import whole_file


@dataclass(frozen=True, eq=False)
class Record:
    """A finished run.

    Attributes:
        facts: `config`, `fingerprint`, `metrics`, `epochs`, `seconds`, `versions` and `hardware`.
        ranks: The test targets' ranks, by accounting.
    """

    facts: dict[str, Any]
    ranks: dict[str, Ranks]


class Store:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    def get(self, key: str) -> Record | None:
        path = self.path / f"{key}.npz"
        if not path.is_file():
            return None
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                ranks = {name: Ranks(*arrays[name]) for name in arrays if name != "facts"}
                return Record(json.loads(arrays["facts"].tobytes()), ranks)
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            progress.note(f"{path} is damaged, so its run counts as not finished.")
            return None

    def put(self, key: str, record: Record) -> None:
        arrays: dict[str, Any] = {name: np.stack(ranks) for name, ranks in record.ranks.items()}
        self.path.mkdir(parents=True, exist_ok=True)
        with whole_file(self.path / f"{key}.npz") as file:
            np.savez_compressed(
                file, facts=np.frombuffer(json.dumps(record.facts).encode(), np.uint8), **arrays
            )
        shutil.rmtree(self.unfinished(key), ignore_errors=True)

    def unfinished(self, key: str) -> Path:
        """The run folder in which a local run keeps its checkpoint until it has a record."""
        return self.path / "unfinished" / key
