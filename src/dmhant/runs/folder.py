"""The run folder. Every file is written whole, and none is ever read in a way that could run code."""

from __future__ import annotations

import io
import json
import pickle
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from filelock import FileLock, Timeout

from dmhant.data.prepared import Prepared
from dmhant.evaluation.metrics import Ranks
from dmhant.runs.arrays import from_arrays, to_arrays
from dmhant.runs.migrations import FORMAT, StoredRun, migrate
from dmhant.training.config import load_config, read_yaml, to_yaml
from dmhant.training.identity import essentials, key_of
from dmhant.training.settings import Config
from dmhant.util.errors import ConfigError, RunError
from dmhant.util.files import PARTIAL, whole_file, write_json, write_text
from dmhant.util.version import VERSION, versions

LOCK = ".lock"
FILES = (
    "config.yaml", "users.json", "data.npz", "history.jsonl", "weights.pt", "checkpoint.pt", "ranks.npz",
    "comparison.json", "metrics.json", "run.json",
)  # fmt: skip
_DAMAGE = (
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    pickle.UnpicklingError,
)


class Contents(NamedTuple):
    """A run as today's format has it. `tensors` is the file of them that was asked for."""

    config: Config
    data: Prepared
    tensors: dict[str, Any]


class RunFolder:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._id: str | None = None  # The run's, once its setup has been written or read

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def is_empty(self) -> bool:
        names = [file.name for file in self.path.iterdir()] if self.path.is_dir() else []
        return all(name == LOCK or name.endswith(PARTIAL) for name in names)

    @contextmanager
    def writing(self, resume: bool = False) -> Iterator[None]:
        """Hold the folder for this process alone. It must be empty, unless it is a run to resume."""
        self.refuse_if_taken(resume)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / LOCK, timeout=0):
                self.refuse_if_taken(resume)
                for leftover in self.path.glob(f".*{PARTIAL}"):
                    shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
                yield
        except Timeout:
            raise RunError(
                f"Another process is writing to {self.path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            kept = (
                " The last finished epoch is kept: continue with --resume."
                if self.has("checkpoint.pt")
                else ""
            )
            raise RunError(f"Cannot write {error.filename or self.path}: {error.strerror}.{kept}") from None

    @contextmanager
    def writing_whole(self) -> Iterator[RunFolder]:
        """Give a hidden folder, whose files move here at the end. Until then this one counts as empty."""
        with self.writing():
            hidden = RunFolder(self.path / f".run{PARTIAL}")
            hidden.path.mkdir()
            yield hidden
            for name in filter(hidden.has, FILES):
                (hidden.path / name).replace(self.path / name)
            hidden.path.rmdir()

    def refuse_if_taken(self, resume: bool = False) -> None:
        if not (self.is_empty() or (resume and self.has("run.json"))):
            fix = "Continue it with --resume, or choose" if self.has("run.json") else "Choose"
            raise RunError(f"{self.path} is not empty, and is never overwritten. {fix} another --out.")

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except FileNotFoundError:
            raise RunError(f"The run {self.path} is incomplete: {name} is missing.") from None
        except ConfigError as error:
            raise RunError(f"Cannot use {self.path / name}: {error}") from None
        except (OSError, *_DAMAGE) as error:
            cause = "it holds more than tensors" if isinstance(error, pickle.UnpicklingError) else str(error)
            raise RunError(f"{self.path / name} is damaged ({cause.partition(chr(10))[0][:200]}).") from None

    def write_setup(self, config: Config, data: Prepared) -> None:
        self._id = key_of(essentials(config), data.dataset.fingerprint)
        manifest = {
            "format": FORMAT,
            "run": self._id,
            "source": data.source,
            "fingerprint": data.dataset.fingerprint,
            "versions": versions(),
        }
        write_json(self.path / "run.json", manifest)
        write_text(self.path / "config.yaml", to_yaml(config))
        write_json(self.path / "users.json", data.dataset.user_ids.tolist())
        self._write_arrays("data.npz", to_arrays(data))

    def manifest(self) -> dict[str, Any]:
        if not self.has("run.json"):
            reason = "it has no run.json" if self.path.is_dir() else "there is no such folder"
            if any(self.path.glob(f".run{PARTIAL}")):
                reason = "the command that was writing it was interrupted. Repeat that command"
            raise RunError(f"{self.path} is not a run: {reason}.")
        with self.reading("run.json") as path:
            manifest = json.loads(path.read_bytes())
            if manifest["format"] > FORMAT:
                raise RunError(
                    f"{self.path} is a run of format {manifest['format']}, newer than the format "
                    f"{FORMAT} that dmhant {VERSION} reads. Upgrade dmhant."
                )
            if manifest["format"] < 1:
                raise ValueError(f"there is no format {manifest['format']}")
            return manifest | {"fingerprint": manifest["fingerprint"]}

    def config(self) -> Config:
        if self.has("data.npz"):
            return self.read().config
        with self.reading("config.yaml") as path:
            return load_config(path.resolve(strict=True))

    def read(self, tensors: Literal["weights.pt", "checkpoint.pt"] | None = None) -> Contents:
        """The config, the data, and perhaps one file of tensors, brought up to today's format."""
        manifest = self.manifest()
        with self.reading("config.yaml") as path:
            settings = read_yaml(path.resolve(strict=True))
        with self.reading("users.json") as path:
            user_ids = [str(user) for user in json.loads(path.read_bytes())]
        with self.reading("data.npz") as path, np.load(path, allow_pickle=False) as arrays:
            stored = StoredRun(manifest, settings, user_ids, dict(arrays))
        if tensors:
            setattr(stored, tensors.removesuffix(".pt"), self._tensors(tensors))
        with self.reading(""):
            migrate(stored)
        with self.reading("config.yaml"):
            config = load_config(stored.config)
        with self.reading("data.npz"):
            data = from_arrays(stored.arrays, user_ids, config.data)
        if data.dataset.fingerprint != manifest["fingerprint"]:
            raise RunError(f"{self.path} is damaged: users.json or data.npz does not match its fingerprint.")
        self._id, found = manifest["run"], stored.weights or stored.checkpoint or {}
        if tensors and found.get("run") != self._id:
            raise RunError(f"{self.path / tensors} belongs to another run. Put this run's own file back.")
        return Contents(config, data, found)

    def write_weights(self, weights: Mapping[str, Any], forecaster: Mapping[str, Any] | None = None) -> None:
        self.write_tensors("weights.pt", {"weights": weights, "forecaster": forecaster})

    def write_tensors(self, name: str, tensors: Mapping[str, Any]) -> None:
        """The file names its run, so that it cannot pass for another's of the same shape."""
        if self._id is None:
            self.read()
        buffer = io.BytesIO()  # PyTorch's own writer hides why a write failed.
        torch.save({**tensors, "run": self._id}, buffer)
        with whole_file(self.path / name) as file:
            file.write(buffer.getbuffer())

    def _tensors(self, name: str) -> dict[str, Any]:
        with self.reading(name) as path:
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():  # `torch.load` ignores the archive's checksums.
                    raise ValueError("a checksum does not match")
            return dict(torch.load(path, map_location="cpu", weights_only=True))

    def write_history(self, history: list[dict[str, Any]]) -> None:
        write_text(self.path / "history.jsonl", "".join(json.dumps(record) + "\n" for record in history))

    def history(self) -> list[dict[str, Any]]:
        with self.reading("history.jsonl") as path:
            return [json.loads(line) for line in path.read_bytes().splitlines() if line]

    def write_results(
        self, metrics: Mapping[str, Any], ranks: Mapping[str, Ranks], comparison: Mapping[str, Any] | None
    ) -> None:
        """`metrics.json` comes last: it marks the run as finished."""
        self._write_arrays("ranks.npz", {name: np.stack(rows) for name, rows in ranks.items()})
        if comparison:
            write_json(self.path / "comparison.json", comparison)
        write_json(self.path / "metrics.json", metrics)
        (self.path / "checkpoint.pt").unlink(missing_ok=True)

    def metrics(self) -> dict[str, Any]:
        with self.reading("metrics.json") as path:
            metrics = json.loads(path.read_bytes())
            return {part: dict(metrics[part]) for part in ("valid", "test")}

    def comparison(self) -> dict[str, Any] | None:
        with self.reading("comparison.json") as path:
            return dict(json.loads(path.read_bytes())) if path.exists() else None

    def ranks(self) -> dict[str, Ranks]:
        """The test targets' ranks, by accounting."""
        with self.reading("ranks.npz") as path, np.load(path, allow_pickle=False) as arrays:
            return {name: Ranks(*rows) for name, rows in arrays.items()}

    def _write_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        with whole_file(self.path / name) as file:
            np.savez(file, **arrays)
