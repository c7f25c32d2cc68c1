"""The sweep runner: from plans to jobs, and from finished jobs to each study's output."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from dmhant.data.dataset import Dataset
from dmhant.data.load import load
from dmhant.data.settings import DataSettings
from dmhant.experiments import workers
from dmhant.experiments.job import Job
from dmhant.experiments.keys import code_key, run_key
from dmhant.experiments.own_models import own_sources
from dmhant.experiments.report.output import refuse_if_foreign, write
from dmhant.experiments.results import Entrant, results_of
from dmhant.experiments.store import Record, Store
from dmhant.experiments.study import Plan, Variant, described
from dmhant.models.registry import spec_of
from dmhant.util import progress


class Sweep:
    """The runs of some plans, in the order in which they run.

    Args:
        store: The folder of finished runs.
        out: The output folder of a single plan, or the parent of those of several. By default `results/NAME`.

    Attributes:
        failures: Why each failed run failed, by its name.
    """

    def __init__(
        self, plans: Sequence[Plan], store: str | PathLike[str], out: str | PathLike[str] | None = None
    ) -> None:
        self.plans, self.store = plans, Store(store)
        self.folders = {
            plan: Path(out) if out and plan.alone else Path(out or "results", plan.name) for plan in plans
        }
        self.failures: dict[str, str] = {}
        self._loaded: dict[DataSettings, tuple[DataSettings, str]] = {}
        self._datasets: dict[str, Dataset] = {}
        self._code_key, self._sources = cache(code_key), cache(lambda name: own_sources(spec_of(name)))
        self._jobs = {variant: self._jobs_of(variant) for plan in plans for variant in plan.variants}

    def _jobs_of(self, variant: Variant) -> list[Job]:
        given = variant.config.data
        if given not in self._loaded:
            dataset = load(given)
            self._datasets.setdefault(dataset.fingerprint, dataset)
            self._loaded[given] = dataset.settings, dataset.fingerprint
        settings, fingerprint = self._loaded[given]
        jobs = []
        for seed in variant.seeds:
            config = variant.config.model_copy(update={"data": settings, "seed": seed})
            key = run_key(config, fingerprint, self._code_key(config.model.name))
            key += "-diagnosis" * variant.diagnosis  # No other study must find this run.
            name = f"{described(variant.label, variant.point)} on {variant.dataset}, seed {seed}"
            spec, folder = spec_of(config.model.name), self.store.unfinished(key, config)
            sources = self._sources(spec.name)
            jobs.append(Job(key, name, config, fingerprint, spec, sources, folder, variant.diagnosis))
        return jobs

    def _record(self, job: Job) -> Record | None:
        return self.store.get(job.key, job.config)

    def _ordered(self, plan: Plan) -> list[Job]:
        """Seed by seed, and small data first: a study that is cut short lacks seeds, not rows."""
        turns = [turn for variant in plan.variants for turn in enumerate(self._jobs[variant])]
        turns.sort(key=lambda turn: (turn[0], len(self._datasets[turn[1].fingerprint].cascades.users)))
        return [job for _, job in turns]

    def work(self) -> list[dict[str, Any]]:
        """Each run's `study`, name and `state`: `finished`, `to run`, or `shared` with one further up."""
        listed, seen = [], set()
        for plan in self.plans:
            for job in self._ordered(plan):
                state = "finished" if self._record(job) else "shared" if job.key in seen else "to run"
                listed.append({"study": plan.name, "run": job.name, "state": state})
                seen.add(job.key)
        return listed

    def run(self, jobs: int | None = None, ray: str | None = None) -> Iterator[dict[str, Any]]:
        """Train the unfinished runs. As each study's last run ends, write and yield its results.

        Args:
            jobs: How many runs at once. With 0 they run in this process.
            ray: The address of a Ray cluster.
        """
        for folder in self.folders.values():
            refuse_if_foreign(folder)
        todo: dict[str, Job] = {}
        for plan in self.plans:
            todo |= {j.key: j for j in self._ordered(plan) if j.key not in todo and not self._record(j)}
        if jobs != 0:  # A model that cannot be sent stops the sweep now, and not hours later.
            for job in {job.spec.name: job for job in todo.values()}.values():
                job.packed(with_files=bool(ray))
        total, waiting = len(todo), list(self.plans)
        progress.note(f"{total} to run; finished runs are kept in {self.store.path}.")

        def queue() -> Iterator[Job]:
            for job in list(todo.values()):
                if self._record(job):  # Another sweep has finished it meanwhile.
                    del todo[job.key]
                else:
                    yield job

        def completed() -> Iterator[dict[str, Any]]:
            for plan in [plan for plan in waiting if all(job.key not in todo for job in self._ordered(plan))]:
                waiting.remove(plan)
                yield self.report(plan)

        yield from completed()
        if ray and todo and jobs != 0:
            outcomes = workers.on_ray(queue(), self._datasets, jobs, ray)
        else:
            outcomes = workers.locally(queue(), self._datasets, jobs)
        with closing(outcomes):
            for job, outcome in outcomes:
                del todo[job.key]
                if isinstance(outcome, Record):
                    self.store.put(job.key, outcome)
                    news = f"epoch {outcome.facts['epochs']}, {outcome.facts['seconds']:.0f} s"
                else:
                    self.failures[job.name] = outcome
                    news = f"FAILED. {outcome}"
                progress.note(f"[{total - len(todo)}/{total}] {job.name}: {news}")
                yield from completed()
        yield from completed()

    def report(self, plan: Plan) -> dict[str, Any]:
        """Write a study's output from the runs that are finished, and return its results."""
        entrants = []
        for variant in plan.variants:
            jobs = self._jobs[variant]
            records = {job.key: record for job in jobs if (record := self._record(job))}
            entrants.append(Entrant(variant, jobs[0].config, self._datasets[jobs[0].fingerprint], records))
        results = results_of(plan, entrants)
        write(results, self.folders[plan], self.store.path / "replaced")
        progress.note(f"The results of {plan.name} are in {self.folders[plan]}.")
        return results
