"""Running jobs in long-lived local processes, or on a Ray cluster.

Both take jobs one by one as room comes free, and yield each with its outcome as it ends. PyTorch is imported
late, because a new process must first set its number of threads.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from itertools import islice
from multiprocessing.connection import Connection, wait
from types import ModuleType
from typing import TYPE_CHECKING, Any

from dmhant.experiments.own_models import modules_of_model
from dmhant.models.registry import MODELS
from dmhant.util.errors import ConfigError
from dmhant.util.extras import require

if TYPE_CHECKING:
    from dmhant.data.dataset import Dataset
    from dmhant.experiments.job import Job, Outcome


def _serve(pipe: Connection, threads: int | None, modules: Sequence[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller decides when to stop.
    threading.Thread(target=_end_with_caller, daemon=True).start()
    if threads:
        os.environ["OMP_NUM_THREADS"] = str(threads)
    from dmhant.experiments.job import run_packed

    for name in modules:  # Now, so that the user can go on editing them.
        with suppress(Exception):  # A job that needs one says why it cannot have it.
            import_module(name)
    datasets: dict[str, Dataset] = {}
    with suppress(EOFError):
        while True:
            packed, fingerprint, new = pipe.recv()
            datasets |= new
            pipe.send(run_packed(packed, datasets[fingerprint]))


@contextmanager
def _without_main() -> Iterator[None]:
    """A new process would run the caller's script again. Jobs bring what they need of it."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _end_with_caller() -> None:
    caller = multiprocessing.parent_process()
    assert caller
    caller.join()
    os._exit(1)


class _Worker:
    """A process that is sent each data set once, and is started again if it dies."""

    def __init__(self, device: str, threads: int | None) -> None:
        self.device, self.threads = device, threads
        self.process: Any = None

    def submit(self, job: Job, dataset: Dataset) -> None:
        if not (self.process and self.process.is_alive()):
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            modules = [name for spec in MODELS.values() for name in modules_of_model(spec)]
            process = context.Process(target=_serve, args=(theirs, self.threads, modules), daemon=True)
            with _without_main():
                process.start()
            self.process = process
            theirs.close()
            self.sent: set[str] = set()
        new = {} if job.fingerprint in self.sent else {job.fingerprint: dataset}
        self.sent.add(job.fingerprint)
        with suppress(ConnectionError):  # `outcome` reports the death.
            self.pipe.send((job.on_device(self.device, self.threads).packed(), job.fingerprint, new))

    def outcome(self) -> Outcome:
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            code = self.process.exitcode
            return f"Its worker died with exit code {code}." + " Was memory short?" * (code == -9)

    def stop(self, busy: bool) -> None:
        if self.process:
            if busy:
                self.process.terminate()
            self.pipe.close()
            self.process.join()


def locally(
    jobs: Iterator[Job], datasets: Mapping[str, Dataset], size: int | None
) -> Generator[tuple[Job, Outcome], None, None]:
    """`size` processes, dealt over the cards; by default one per card, or one. Size 0 is this process."""
    from dmhant.experiments.job import run_job
    from dmhant.training.hardware import usable_cards

    if size == 0:
        yield from ((job, run_job(job, datasets[job.fingerprint])) for job in jobs)
        return
    devices = [f"cuda:{card}" for card in range(usable_cards())] or ["cpu"]
    size = size or len(devices)
    workers = [_Worker(devices[number % len(devices)], 1 if size > 1 else None) for number in range(size)]
    busy: dict[_Worker, Job] = {}
    try:
        while True:
            for worker, job in zip([worker for worker in workers if worker not in busy], jobs, strict=False):
                busy[worker] = job
                worker.submit(job, datasets[job.fingerprint])
            if not busy:
                return
            ready = wait([worker.pipe for worker in busy])
            for worker in [worker for worker in busy if worker.pipe in ready]:
                yield busy.pop(worker), worker.outcome()
    finally:
        for worker in workers:
            worker.stop(worker in busy)


def on_ray(
    jobs: Iterator[Job], datasets: Mapping[str, Dataset], size: int | None, address: str
) -> Generator[tuple[Job, Outcome], None, None]:
    """At most `size` tasks at once; by default one per card of the cluster, or per core.

    Data and the user's models go out and records come back through Ray's object store, so no disk is shared.
    """
    from dmhant.experiments.job import run_packed

    ray = require("ray")
    try:
        ray.init(address=address, logging_level="error")
    except (ConnectionError, ValueError) as error:
        raise ConfigError(
            f"No Ray cluster answers at {address!r} ({error}). Start one with `ray start`."
        ) from None
    try:
        # A reused worker would stay on the card of its first task.
        task = ray.remote(num_cpus=1, max_retries=0, max_calls=1)(run_packed)
        resources = ray.cluster_resources()
        shared: dict[str, Any] = {}
        running: dict[Any, Job] = {}
        cards = int(resources.get("GPU", 0))
        size = size or cards or int(resources.get("CPU", 1))
        while True:
            for job in islice(jobs, size - len(running)):
                if job.fingerprint not in shared:
                    shared[job.fingerprint] = ray.put(datasets[job.fingerprint])
                on_card = bool(cards) and job.config.device != "cpu"
                # Ray also counts cards whose driver is too old, so the worker decides.
                placed = replace(job.on_device("auto" if on_card else "cpu", 1), folder=None).packed(
                    with_files=True
                )
                running[task.options(num_gpus=int(on_card)).remote(placed, shared[job.fingerprint])] = job
            if not running:
                return
            (ended,), _ = ray.wait(list(running))
            try:
                outcome = ray.get(ended)
            except ray.exceptions.RayError as error:
                outcome = f"Its worker died or could not start it: {str(error).strip()}"
            yield running.pop(ended), outcome
    finally:
        ray.shutdown()
