"""Training a run from start to finish."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from dmhant.data.dataset import Dataset
from dmhant.data.load import load, load_dataset
from dmhant.data.prepared import Prepared
from dmhant.evaluation.causality import check_causality
from dmhant.evaluation.published import published_beside
from dmhant.models.registry import build
from dmhant.runs.comparison import against_best_rule
from dmhant.runs.folder import RunFolder
from dmhant.runs.run import Run, opened
from dmhant.runs.stages import tensorboard_log, train_stages
from dmhant.training import scale
from dmhant.training.config import Overrides, dotted, flatten, load_config
from dmhant.training.hardware import broadcast, device_of, rank_and_world_size, working_on
from dmhant.training.identity import changes, essentials
from dmhant.training.settings import Config
from dmhant.training.trainer import seed_with
from dmhant.util import progress
from dmhant.util.errors import ConfigError, RunError

# These act when data is split and batched, so they can be changed on a data set that is already loaded.
_AFTER_LOADING = (
    "published", "repeat_last", "split_seed", "train_share", "noise", "candidates", "copies", "cascade_edges",
)  # fmt: skip


def fit(
    config: Any = None,
    *,
    data: Any = None,
    model: str | Mapping[str, Any] | None = None,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    overrides: Overrides = (),
    test: bool = True,
    verbose: bool = True,
    **settings: Any,
) -> Run:
    """Train a model, select its epoch on validation data, and score it once on test data.

    Args:
        config: A YAML file, a shipped config's name, or a mapping of settings. Data may stand here too.
        data: A `Dataset`, anything that `load_dataset` reads, or a mapping of `data.*` settings.
        model: A model's name, or a mapping of `model.*` settings.
        out: The run folder. Without one the run stays in memory, and `run.save` can store it later.
        resume: Continue the run in `out`.
        overrides: Such as `["train.epochs=5"]` or `{"train.epochs": 5}`.
        test: If false the test set is not scored, as in a search for settings.
        verbose: Whether progress goes to standard error.
        settings: Further settings, such as `seed=1` or `train={"epochs": 5}`.
    """
    if not _is_config(config):
        if data is not None:
            raise ConfigError("Data is given twice: as the first argument and as `data`.")
        config, data = None, config
    if isinstance(data, str | PathLike | Mapping):
        settings["data"], data = data if isinstance(data, Mapping) else {"path": data}, None
    if resume and out is None:
        raise ConfigError("To resume a run, give its folder as `out`.")
    if resume and config is None:
        config = stored_config(out)
    checked, dataset = _resolved(config, data, dotted(overrides) | dotted({"model": model, **settings}))
    with progress.quiet(not verbose):
        return train(checked, dataset, out, resume, test)


def pretrained(data: Any, *, overrides: Overrides = (), verbose: bool = True, **settings: Any) -> Run:
    """A run of the pretrained scorer that remembers all of `data`, and is ready to predict at once.

    The arguments are as for `fit`. No events are kept back, so it has no figures.
    """
    if isinstance(data, str | PathLike | Mapping):
        settings["data"], data = data if isinstance(data, Mapping) else {"path": data}, None
    config, dataset = _resolved(
        None, data, dotted(overrides) | dotted(settings) | {"model.name": "pretrained"}
    )
    device, dataset = device_of(config.device), dataset or load(config.data)
    config = config.model_copy(update={"data": dataset.settings})
    with working_on(device, config.train.threads), progress.quiet(not verbose):
        prepared = Prepared.of(dataset, config.model.encoder, hold_out=False)
        for note in (*dataset.notes, *prepared.notes()):
            progress.note(note)
        model = build(config.model, prepared.context).to(device)
        model.begin_epoch(1)
    return Run(config, prepared, model.eval(), device)


def _resolved(config: Any, data: Any, changes: dict[str, Any]) -> tuple[Config, Dataset | None]:
    """The config, and the data set if any part of it is given as an object and not as a file."""
    objects = {
        key: changes.pop(f"data.{key}")
        for key in ("items", "user_features")
        if not isinstance(changes.get(f"data.{key}"), str | PathLike | None)
    }
    checked = load_config(config, changes)
    return checked, None if data is None and not objects else _dataset(checked, data, objects)


def stored_config(out: str | PathLike[str] | None) -> Config | None:
    """The config of a run folder, if training got as far as to write it."""
    folder = None if out is None else RunFolder(out)
    return folder.config() if folder and folder.has("config.yaml") else None


def _is_config(source: Any) -> bool:
    if isinstance(source, str | PathLike):
        return Path(source).suffix.lower() in (".yaml", ".yml") or not Path(source).is_file()
    return isinstance(source, Mapping | Config | None)


def _dataset(config: Config, data: Any, objects: dict[str, Any]) -> Dataset:
    unused = set() if data is None else {"path", "simulation"}
    given = config.data.model_dump(exclude_unset=True, exclude_none=True, exclude=unused)
    if not isinstance(data, Dataset):
        return load_dataset(data, **given, **objects)
    for key in objects:
        raise ConfigError(f"The data set is loaded already: give data.{key} to load_dataset.")
    loaded = data.settings.model_dump(include=set(given), exclude_none=True)
    for key, value in given.items():
        if key not in _AFTER_LOADING and value != loaded.get(key):
            raise ConfigError(
                f"data.{key}={value} differs from the loaded data set's: give it to load_dataset."
            )
    later = {key: value for key, value in given.items() if key in _AFTER_LOADING}
    return replace(data, settings=data.settings.model_copy(update=later))


def train(
    config: Config,
    dataset: Dataset | None = None,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    test: bool = True,
    compare: bool = True,
) -> Run:
    """`fit`, for a resolved config.

    Without `compare`, as in a sweep, it is the model alone: no rule, and no forecaster.
    """
    device = device_of(config.device)
    with ExitStack() as stack:
        stack.enter_context(working_on(device, config.train.threads))
        leads = rank_and_world_size()[0] == 0
        stack.enter_context(progress.quiet(not leads))
        config, data = _prepared(config, dataset, RunFolder(out) if resume and out is not None else None)
        _introduce(config, data, device)
        scale.refuse_if_too_large(data.context, _width(config), device)
        seed_with(config.seed)
        run = Run(config, data, build(config.model, data.context).to(device), device)
        log = tensorboard_log(config, out)

        folder, checkpoint = RunFolder(out) if out is not None and leads else None, None
        if folder:
            stack.enter_context(folder.writing(resume))
            if not folder.has("data.npz"):
                folder.write_setup(config, data)
            if folder.has("checkpoint.pt") and not folder.has("metrics.json"):
                checkpoint = folder.read("checkpoint.pt").tensors
            run.path = folder.path
        finished, checkpoint = broadcast((bool(folder and folder.has("metrics.json")), checkpoint))
        if finished and out is not None:
            progress.note(f"{out} is already finished.")
            return opened(RunFolder(out), device)

        train_stages(run, folder, checkpoint, log)
        if test and compare:
            _ = run.forecaster  # Trained now, so that it is stored with the run
        if folder:
            folder.write_weights(run.model.state_dict(), run.forecast_weights)
            folder.write_history(run.history)
        if test:
            _test(run, compare and not published_beside(config.data, config.model.name))
            if folder:
                folder.write_results(run.metrics, run.ranks, run.comparison)
        elif "valid" not in run.metrics:
            with run.scoring() as scores:
                valid = run.evaluator("valid")
                check_causality(scores, valid, config.model.name)
                run.metrics = {"valid": {"users": valid.metrics(scores)}}
        return run


def _prepared(config: Config, dataset: Dataset | None, resumed: RunFolder | None) -> tuple[Config, Prepared]:
    """The config with the data's own settings, and the data. A run that is resumed has its own copy."""
    stored = resumed.read() if resumed and resumed.has("data.npz") else None
    if dataset is None and not (stored and stored.config.data == config.data):
        dataset = load(config.data)
    if dataset is not None:
        config = config.model_copy(update={"data": dataset.settings})
    if resumed is None or stored is None:
        assert dataset is not None
        return config, Prepared.of(dataset, config.model.encoder)
    found = changes(essentials(stored.config), config)
    if dataset is not None and dataset.fingerprint != stored.data.source:
        found.append(
            f"the data has changed (its fingerprint was {stored.data.source}, not {dataset.fingerprint})"
        )
    if found:
        raise RunError(
            f"Cannot resume {resumed.path}: {'; '.join(found)}. Undo that, give only --resume and --out to "
            "continue it as it was, or choose another --out."
        )
    return config, stored.data


def _width(config: Config) -> int:
    """The width of the model's tables of users, if it has any."""
    return dict(flatten(config.model_dump())).get(config.model.full_key("model.width"), 0)


def _test(run: Run, compare: bool) -> None:
    run.metrics, run.ranks = run.scored(run.metrics.get("valid"))
    if compare:
        progress.note("Choosing the best simple rule on validation data, to compare with.")
        with run.scoring():
            valid, test = run.evaluator("valid"), run.evaluator("test")
            run.comparison = against_best_rule(run.config.model.name, run.ranks["users"], valid, test)


def _introduce(config: Config, data: Prepared, device: torch.device) -> None:
    dataset, splits, context = data.dataset, data.splits, data.context
    progress.note(
        f"{dataset.name}: {len(dataset.cascades):,} cascades, {dataset.n_users:,} users, "
        f"{dataset.edges.shape[1]:,} edges. Clock: {context.clock}. Split: {context.split}, with "
        f"{splits.train.n_targets:,} / {splits.valid.n_targets:,} / {splits.test.n_targets:,} targets."
    )
    for note in (*dataset.notes, *data.notes()):
        progress.note(note)
    if config.data.published and not context.end_symbol:
        progress.note("The published accounting is off: under the time split a cascade has no known end.")
    progress.note(f"Training {config.model.name} on {device}, seed {config.seed}.")
