"""One run of a sweep, in whichever process it runs."""

import os
import platform
import re
import time
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import torch

from dmhant.data.dataset import Dataset
from dmhant.experiments.store import Record
from dmhant.models.protocols import is_live
from dmhant.models.registry import MODELS
from dmhant.models.spec import ModelSpec
from dmhant.runs.fit import train
from dmhant.training.identity import essentials
from dmhant.training.settings import Config
from dmhant.util import progress
from dmhant.util.errors import DmhantError
from dmhant.util.version import versions


@dataclass(frozen=True, eq=False)
class Job:
    """A run that a worker is to make.

    Attributes:
        key: Its place in the store.
        config: With the data's own clock, split and length filled in.
        spec: Its row of the model table, which another process lacks if the model is the user's.
        folder: Where it keeps a checkpoint, if anywhere.
    """

    key: str
    name: str
    config: Config
    fingerprint: str
    spec: ModelSpec
    folder: Path | None

    def on_device(self, device: str, threads: int | None) -> "Job":
        """The job on this device and with these threads, unless its config has chosen."""
        config = self.config
        changes = {
            "device": device if config.device in ("auto", device.partition(":")[0]) else config.device,
            "train": config.train.model_copy(update={"threads": config.train.threads or threads}),
        }
        return replace(self, config=config.model_copy(update=changes))


Outcome = Record | str  # A text says why the run failed.


def run_job(job: Job, dataset: Dataset) -> Outcome:
    config, start = job.config, time.perf_counter()
    MODELS.setdefault(config.model.name, job.spec)
    try:
        with progress.quiet():
            run = train(
                config,
                replace(dataset, settings=config.data),
                job.folder,
                resume=bool(job.folder),
                compare=False,
            )
    except DmhantError as error:
        return str(error)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"
    facts = {
        "config": essentials(config),
        "fingerprint": job.fingerprint,
        "metrics": run.metrics,
        "memory": "live" if is_live(run.model) else "frozen",
        "epochs": len(run.history),
        # The history also has the epochs from before an interruption.
        "seconds": max(time.perf_counter() - start, sum(epoch["train_seconds"] for epoch in run.history)),
        "versions": versions(),
        "hardware": _hardware(run.device, config.train.threads or torch.get_num_threads()),
    }
    return Record(facts, run.ranks)


def _hardware(device: torch.device, threads: int) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, {platform.system()}"
    listing = Path("/proc/cpuinfo")
    named = listing.is_file() and re.search(r"model name\s*: (.+)", listing.read_text())
    processor = named[1] if named else platform.processor() or platform.machine()
    memory = psutil.virtual_memory().total / 2**30
    return f"{processor}, {threads} of {os.cpu_count()} threads, {memory:.0f} GiB, {platform.system()}"
