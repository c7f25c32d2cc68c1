"""The store of finished runs: one small record each, found by its `run_key`."""

import json
import shutil
import zipfile
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dmhant.evaluation.metrics import Ranks
from dmhant.training.identity import changes, essentials, key_of
from dmhant.training.settings import Config
from dmhant.util import progress
from dmhant.util.files import whole_file, write_json

DEFAULT_STORE = "runs/store"


@dataclass(frozen=True, eq=False)
class Record:
    """A finished run.

    Attributes:
        facts: `config`, `fingerprint`, `metrics`, `memory`, `epochs`, `seconds`, `parameters`,
            `peak_bytes`, `versions` and `hardware`.
        ranks: The test targets' ranks, by accounting.
    """

    facts: dict[str, Any]
    ranks: dict[str, Ranks]


class Store:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    def get(self, key: str, config: Config) -> Record | None:
        """The record under `key`, unless it was made when a default of `config` had another value."""
        path = self.path / f"{key}.npz"
        if not path.is_file():
            return None
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                ranks = {name: Ranks(*arrays[name]) for name in arrays if name != "facts"}
                facts = json.loads(arrays["facts"].tobytes())
            return None if changes(facts["config"], config) else Record(facts, ranks)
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
        shutil.rmtree(self.path / "unfinished" / key, ignore_errors=True)

    def unfinished(self, key: str, config: Config) -> Path:
        """The run folder in which a local run keeps its checkpoint until it has a record."""
        return self.path / "unfinished" / key / key_of(essentials(config))

    def journal(self, key: str, config: Config) -> Path:
        """The file of a search's trials. As with a record, a changed default leads to a new one."""
        for settings in sorted(self.path.glob(f"tune-{key}-*.json")):
            if not changes(json.loads(settings.read_bytes()), config):
                return settings.with_suffix(".log")
        settings = self.path / f"tune-{key}-{key_of(essentials(config))}.json"
        self.path.mkdir(parents=True, exist_ok=True)
        write_json(settings, essentials(config))
        return settings.with_suffix(".log")
