"""Training a run from start to finish."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from dmhant import progress
from dmhant.data.dataset import Dataset
from dmhant.data.load import load, load_dataset
from dmhant.data.stored import Prepared
from dmhant.errors import ConfigError, RunError, TrainingError
from dmhant.extras import require
from dmhant.models.base import Model
from dmhant.models.registry import build
from dmhant.training import scale
from dmhant.training.config import Overrides, dotted, flatten, load_config
from dmhant.training.folder import RunFolder
from dmhant.training.hardware import agreed, device_of, team, working_on
from dmhant.training.loop import Trainer, seed_with
from dmhant.training.run import Run, opened
from dmhant.training.scoring import Scorer
from dmhant.training.settings import Config

# Where a run is carried out, and where its data lies, are not part of what it is.
_FREE_ON_RESUME = ("device", "train.threads", "train.tensorboard", "data.path", "data.edges")
# These act when data is split and batched, so they can be changed on a data set that is already loaded.
_AFTER_LOADING = ("published", "repeat_last", "split_seed", "train_share", "noise")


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
    if resume and out and config is None and RunFolder(out).has("config.yaml"):
        config = RunFolder(out).config()
    checked = load_config(config, dotted(overrides) | dotted({"model": model, **settings}))
    with progress.quiet(not verbose):
        return train(checked, _dataset(checked, data), out, resume, test)


def _is_config(source: Any) -> bool:
    if isinstance(source, str | PathLike):
        return Path(source).suffix.lower() in (".yaml", ".yml") or not Path(source).is_file()
    return isinstance(source, Mapping | Config | None)


def _dataset(config: Config, data: Any) -> Dataset:
    given = config.data.model_dump(exclude_defaults=True, exclude={"path", "simulation"})
    if data is None:
        return load(config.data)
    if not isinstance(data, Dataset):
        return load_dataset(data, **given)
    loaded = data.settings.model_dump(exclude_defaults=True)
    for key, value in given.items():
        if key not in _AFTER_LOADING and value != loaded.get(key):
            raise ConfigError(
                f"data.{key}={value} differs from the loaded data set's: give it to load_dataset."
            )
    later = {key: value for key, value in given.items() if key in _AFTER_LOADING}
    return replace(data, settings=data.settings.model_copy(update=later))


def train(
    config: Config,
    dataset: Dataset,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    test: bool = True,
) -> Run:
    """`fit`, for a resolved config and loaded data."""
    config, device = config.model_copy(update={"data": dataset.settings}), device_of(config.device)
    with ExitStack() as stack:
        stack.enter_context(working_on(device, config.train.threads))
        leads = team()[0] == 0
        stack.enter_context(progress.quiet(not leads))
        data = Prepared.of(dataset)
        _introduce(config, data, device)
        scale.refuse_if_too_large(data.context, getattr(config.model, "width", 0), device)
        seed_with(config.seed)
        run = Run(config, data, build(config.model, data.context).to(device), device)
        log = _tensorboard(config, out)

        folder, checkpoint = RunFolder(out) if out is not None and leads else None, None
        if folder:
            stack.enter_context(folder.writing(resume))
            if folder.has("config.yaml"):
                _refuse_changes(folder, config, dataset)
            if not folder.has("data.npz"):
                folder.write_setup(config, data)
            if folder.has("checkpoint.pt") and not folder.has("metrics.json"):
                checkpoint = folder.tensors("checkpoint.pt")
            run.path = folder.path
        finished, checkpoint = agreed((bool(folder and folder.has("metrics.json")), checkpoint))
        if finished and out is not None:
            progress.note(f"{out} is already finished.")
            return opened(RunFolder(out), device)

        _train_stages(run, folder, checkpoint, log)
        if folder:
            folder.write_tensors("weights.pt", run.model.state_dict())
            folder.write_history(run.history)
        if test:
            run.metrics, run.ranks = run.scored(run.metrics.get("valid"))
            if folder:
                folder.write_results(run.metrics, run.ranks)
        elif "valid" not in run.metrics:
            run.metrics = {"valid": {"users": run.scorer("valid").metrics(run.model)}}
        return run


def _train_stages(
    run: Run,
    folder: RunFolder | None,
    checkpoint: dict[str, Any] | None,
    log: Callable[[dict[str, Any]], None],
) -> None:
    config, model = run.config, run.model
    stages, prefixes = model.stages(), {module: name and f"{name}." for name, module in model.named_modules()}
    for number, stage in enumerate(stages):
        if checkpoint and number < checkpoint["stage"]:
            continue
        epochs = min(stage.train.get("epochs", config.train.epochs), config.train.epochs)
        settings = config.train.model_copy(update={**stage.train, "epochs": epochs})
        valid = run.scorer("valid", settings.valid_targets)
        trainer = Trainer(
            stage.model,
            run.data.splits.train.thinned(stage.targets),
            settings,
            run.device,
            (config.seed, number),
        )
        if checkpoint and number == checkpoint["stage"]:
            model.load_state_dict(checkpoint["model"])
            trainer.load_state_dict(checkpoint["trainer"])
            run.history = checkpoint["history"]
            progress.note(f"Resuming after epoch {trainer.epoch}.")
        for note in trainer.notes:
            progress.note(note)
        try:
            for record in trainer.epochs(partial(_validate, valid)):
                run.history.append({"stage": stage.name, **record} if stage.name else record)
                improved = trainer.best_epoch == trainer.epoch
                if folder:
                    if improved:
                        best = {prefixes[stage.model] + name: value for name, value in trainer.best.items()}
                        folder.write_tensors("weights.pt", model.state_dict() | best)
                    state = {
                        "model": model.state_dict(),
                        "trainer": trainer.state_dict(),
                        "history": run.history,
                    }
                    folder.write_tensors("checkpoint.pt", state | {"stage": number})
                    folder.write_history(run.history)
                log(run.history[-1])
                progress.note(_epoch_line(run.history[-1], improved))
        except TrainingError as error:
            if not trainer.best_epoch:
                raise
            stage.model.load_state_dict(trainer.best)
            where = folder.path if folder else "this error's `run`"
            raise TrainingError(
                f"{error} The best weights, of epoch {trainer.best_epoch}, are kept in {where}.", run
            ) from None
    if len(stages) > 1:
        seed_with(config.seed, len(stages))
        with run.scorer("valid").scoring(model) as batches:
            model.calibrate(batches)
    elif run.history[-1]["targets"] == run.data.splits.valid.n_targets:
        best = run.history[trainer.best_epoch - 1]
        run.metrics = {
            "valid": {"users": {key: value for key, value in best.items() if key == "targets" or "@" in key}}
        }


def _validate(scorer: Scorer, model: Model) -> dict[str, float]:
    return agreed(scorer.metrics(model))


def _introduce(config: Config, data: Prepared, device: torch.device) -> None:
    dataset, splits, context = data.dataset, data.splits, data.context
    progress.note(
        f"{dataset.name}: {len(dataset.cascades):,} cascades, {dataset.n_users:,} users, "
        f"{dataset.edges.shape[1]:,} edges. Clock: {context.clock}. Split: {context.split}, with "
        f"{splits.train.n_targets:,} / {splits.valid.n_targets:,} / {splits.test.n_targets:,} targets."
    )
    for note in dataset.notes:
        progress.note(note)
    if config.data.published and not context.end_symbol:
        progress.note("The published accounting is off: under the time split a cascade has no known end.")
    progress.note(f"Training {config.model.name} on {device}, seed {config.seed}.")


def _epoch_line(record: dict[str, Any], improved: bool) -> str:
    return (
        f"{record.get('stage', '')} epoch {record['epoch']:3}  loss {record['loss']:.3f}  valid Hits@10 "
        f"{100 * record['hits@10']:5.2f}  Hits@100 {100 * record['hits@100']:5.2f}  MAP@100 "
        f"{100 * record['map@100']:5.2f}  {record['train_seconds']:.1f} s{'  best' * improved}"
    ).lstrip()


def _refuse_changes(folder: RunFolder, config: Config, dataset: Dataset) -> None:
    fingerprint = folder.manifest()["fingerprint"]
    then, now = (dict(flatten(c.model_dump(mode="json"))) for c in (folder.config(), config))
    changes = [
        f"{key} was {then[key]} and is now {now[key]}"
        for key in then
        if key in now and key not in _FREE_ON_RESUME and then[key] != now[key]
    ]
    if fingerprint != dataset.fingerprint:
        changes.append(
            f"the data has changed (its fingerprint was {fingerprint} and is now {dataset.fingerprint})"
        )
    if changes:
        raise RunError(
            f"Cannot resume {folder.path}: {'; '.join(changes)}. Undo that, or choose another --out."
        )


def _tensorboard(config: Config, out: str | PathLike[str] | None) -> Callable[[dict[str, Any]], None]:
    if not config.train.tensorboard or team()[0]:
        return lambda record: None
    if out is None:
        raise ConfigError("train.tensorboard needs a run folder: give `out`.")
    require("tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    def log(record: dict[str, Any]) -> None:
        with SummaryWriter(RunFolder(out).path / "tensorboard") as writer:
            for name, value in record.items():
                if isinstance(value, float):
                    writer.add_scalar(
                        "/".join(filter(None, [record.get("stage"), name])), value, record["epoch"]
                    )

    return log
