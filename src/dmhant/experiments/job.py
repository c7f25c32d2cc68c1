"""One run of a sweep, in whichever process it runs."""

import os
import pickle
import platform
import re
import time
import traceback
from collections.abc import Container
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import cloudpickle
import psutil
import torch

from dmhant.data.dataset import Dataset
from dmhant.data.load import load_dataset
from dmhant.experiments.diagnosis import picked_on_test
from dmhant.experiments.peak_memory import peak_memory
from dmhant.experiments.store import Record
from dmhant.models.protocols import is_live
from dmhant.models.registry import MODELS
from dmhant.models.spec import ModelSpec
from dmhant.runs.fit import train
from dmhant.training.hardware import device_of
from dmhant.training.identity import essentials
from dmhant.training.settings import Config
from dmhant.util import progress
from dmhant.util.code import imported_otherwise, modules_of
from dmhant.util.errors import ConfigError, DmhantError
from dmhant.util.version import versions


@dataclass(frozen=True, eq=False)
class Job:
    """A run that a worker is to make.

    Attributes:
        key: Its place in the store.
        config: With the data's own clock, split and length filled in.
        spec: Its row of the model table, which another process lacks if the model is the user's.
        sources: The user's files that the model uses, as they were when the key was made.
        folder: Where it keeps a checkpoint, if anywhere.
        diagnosis: Whether its epoch is picked on test data.
    """

    key: str
    name: str
    config: Config
    fingerprint: str
    spec: ModelSpec
    sources: dict[Path, bytes]
    folder: Path | None
    diagnosis: bool = False

    def on_device(self, device: str, threads: int | None) -> "Job":
        """The job on this device and with these threads, unless its config has chosen."""
        config = self.config
        changes = {
            "device": device if config.device in ("auto", device.partition(":")[0]) else config.device,
            "train": config.train.model_copy(update={"threads": config.train.threads or threads}),
        }
        return replace(self, config=config.model_copy(update=changes))

    def packed(self, with_files: bool = False) -> bytes:
        """The job for another process. A class of a notebook or a script goes whole; others go by name.

        Args:
            with_files: The classes of the user's files go whole too, for a machine that lacks those files.
        """
        modules = [module for file in self.sources for module in modules_of(file)] if with_files else []
        with ExitStack() as registered:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                return cloudpickle.dumps(self)
            except Exception as error:  # Pickling runs the code of whatever it meets.
                raise ConfigError(
                    f"{self.spec.name} cannot be sent to a worker: {error}. {_NO_WORKERS}"
                ) from error


Outcome = Record | str  # A text says why the run failed.
_NO_WORKERS = "Define it in a module that the workers can import, or use no workers: --jobs 0, or jobs=0."
_TINY = {"users": 100, "cascades": 40, "mean_length": 5, "edges": 200, "communities": 2}
_rehearsed: set[str] = set()  # The models that this worker has run


def run_packed(packed: bytes, dataset: Dataset) -> Outcome:
    try:
        job = pickle.loads(packed)
    except Exception as error:
        return f"The worker cannot load the model: {_described(error)}. {_NO_WORKERS}"
    for file in imported_otherwise(job.sources):
        return f"{file.name} changed between the sweep's start and its worker's. Start the sweep again."
    if job.spec.name not in _rehearsed:
        _rehearsed.add(job.spec.name)
        _rehearse(job)
    return run_job(job, dataset)


def _rehearse(job: Job) -> None:
    """An epoch on tiny data loads the libraries and kernels, which would count as the first run's cost."""
    settings = job.config.train.model_copy(update={"epochs": 1})
    tiny = load_dataset("simulated", simulation=_TINY, split="time", published=False)
    config = job.config.model_copy(update={"data": tiny.settings, "train": settings})
    run_job(replace(job, config=config, folder=None), tiny)  # If it fails, the real run will say why.


def run_job(job: Job, dataset: Dataset) -> Outcome:
    config = job.config
    MODELS[config.model.name] = job.spec
    try:
        with progress.quiet(), peak_memory(device_of(config.device)) as peaks:
            start, dataset = time.perf_counter(), replace(dataset, settings=config.data)
            if job.diagnosis:
                run = picked_on_test(config, dataset)
            else:
                run = train(config, dataset, job.folder, resume=bool(job.folder), compare=False)
    except DmhantError as error:
        return str(error)
    except Exception as error:
        return _described(error, job.sources)
    facts = {
        "config": essentials(config),
        "fingerprint": job.fingerprint,
        "metrics": run.metrics,
        "memory": "live" if is_live(run.model) else "frozen",
        "epochs": len(run.history),
        # The history also has the epochs from before an interruption.
        "seconds": max(time.perf_counter() - start, sum(epoch["train_seconds"] for epoch in run.history)),
        "parameters": sum(weight.numel() for weight in run.model.parameters()),
        **peaks,
        "versions": versions(),
        "hardware": _hardware(run.device, config.train.threads or torch.get_num_threads()),
    }
    return Record(facts, run.ranks)


def _described(error: Exception, own_files: Container[Path] = ()) -> str:
    """An error with its place: the last one in the user's own files, if it passed through them."""
    places = traceback.extract_tb(error.__traceback__)
    place = ([place for place in places if Path(place.filename).resolve() in own_files] or places)[-1]
    return f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"


def _hardware(device: torch.device, threads: int) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, {platform.system()}"
    listing = Path("/proc/cpuinfo")
    named = listing.is_file() and re.search(r"model name\s*: (.+)", listing.read_text())
    processor = named[1] if named else platform.processor() or platform.machine()
    memory = psutil.virtual_memory().total / 2**30
    return f"{processor}, {threads} of {os.cpu_count()} threads, {memory:.0f} GiB, {platform.system()}"
