"""Taking a run's model through its stages, with a checkpoint and a line of progress after each epoch."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import Any

import torch

from dmhant import ops
from dmhant.models.base import Model
from dmhant.models.protocols import Calibrated, Stage, stages_of
from dmhant.models.scoring import scores_of
from dmhant.runs.folder import RunFolder
from dmhant.runs.run import Run
from dmhant.training.hardware import broadcast, rank_and_world_size
from dmhant.training.settings import Config
from dmhant.training.trainer import Trainer, seed_with
from dmhant.util import progress
from dmhant.util.errors import ConfigError, TrainingError
from dmhant.util.extras import require

# On small data, a stage with a budget of targets takes smaller steps, so as to have enough of them.
FEWEST_STEPS, SMALLEST_STEP = 1000, 16
EPOCH_KEYS = ("stage", "epoch", "loss", "train_seconds")  # The rest of an epoch's record is validation.


def train_stages(
    run: Run,
    folder: RunFolder | None,
    checkpoint: dict[str, Any] | None,
    log: Callable[[dict[str, Any]], None],
) -> None:
    model, stages = run.model, stages_of(run.model)
    if checkpoint:
        model.load_state_dict(checkpoint["model"])
        run.history = checkpoint["history"]
    for number, stage in list(enumerate(stages))[checkpoint["stage"] if checkpoint else 0 :]:
        trainer = _trainer(run, stage, number)
        if checkpoint and number == checkpoint["stage"]:
            trainer.load_state_dict(checkpoint["trainer"])
            progress.note(f"Resuming after epoch {trainer.epoch}.")
        for note in trainer.notes:
            progress.note(note)
        seed_with(run.config.seed, number, 0)
        validate = _validation(run, stage, trainer.settings.valid_targets)
        try:
            for record in trainer.epochs(validate, stage.gain.least if stage.gain else 0.0):
                run.history.append({"stage": stage.name, **record} if stage.name else record)
                if folder:
                    _save_progress(run, trainer, number, folder)
                log(run.history[-1])
                progress.note(_epoch_line(run.history[-1], trainer.best_epoch == trainer.epoch))
        except TrainingError as error:
            if not trainer.best_epoch:
                raise
            stage.model.eval().load_state_dict(trainer.best)
            where = folder.path if folder else "this error's `run`"
            raise TrainingError(
                f"{error} The best weights, of epoch {trainer.best_epoch}, are kept in {where}.", run
            ) from None
    if isinstance(model, Calibrated):
        seed_with(run.config.seed, len(stages))
        with run.scoring():
            model.calibrate(run.evaluator("valid"))
    elif len(stages) == 1 and run.history[-1]["targets"] == run.data.splits.valid.n_targets:
        best = run.history[trainer.best_epoch - 1]
        run.metrics = {"valid": {"users": {key: best[key] for key in best if key not in EPOCH_KEYS}}}


def _trainer(run: Run, stage: Stage, number: int) -> Trainer:
    cascades = run.data.splits.train if stage.cascades is None else stage.cascades
    most = run.config.train.epochs
    epochs, epoch_targets = min(stage.train.get("epochs", most), most), None
    if stage.total_targets:
        epochs = min(epochs, max(round(stage.total_targets / cascades.n_targets), 2))
        epoch_targets = stage.total_targets // min(epochs, 2)
    settings = run.config.train.model_copy(update={**stage.train, "epochs": epochs})
    if epoch_targets and settings.batch_targets:
        per_step = max(epochs * min(epoch_targets, cascades.n_targets) // FEWEST_STEPS, SMALLEST_STEP)
        settings = settings.model_copy(update={"batch_targets": min(settings.batch_targets, per_step)})
    return Trainer(stage.model, cascades, settings, run.device, (run.config.seed, number), epoch_targets)


def _validation(run: Run, stage: Stage, n_targets: int | None) -> Callable[[Model], dict[str, float]]:
    """A stage with a gain reports the figures of the whole model; any other, its own."""
    evaluator = run.evaluator("valid", n_targets)
    with run.scoring():
        gain = stage.gain.meter(evaluator) if stage.gain else None

    def validate(model: Model) -> dict[str, float]:
        with ops.use(run.config.train.backend), torch.no_grad():
            if not gain:
                return broadcast(evaluator.metrics(partial(scores_of, model)))
            added = gain()
            return broadcast(evaluator.metrics(partial(scores_of, run.model)) | {"gain": added})

    return validate


def _save_progress(run: Run, trainer: Trainer, stage: int, folder: RunFolder) -> None:
    weights = run.model.state_dict()
    if trainer.best_epoch == trainer.epoch:
        prefix = next(
            name and f"{name}." for name, part in run.model.named_modules() if part is trainer.model
        )
        folder.write_weights(weights | {prefix + name: value for name, value in trainer.best.items()})
    state = {"model": weights, "trainer": trainer.state_dict(), "history": run.history, "stage": stage}
    folder.write_tensors("checkpoint.pt", state)
    folder.write_history(run.history)


def _epoch_line(record: dict[str, Any], improved: bool) -> str:
    gain = f"  adds {record['gain']:.3f} nats" if "gain" in record else ""
    return (
        f"{record.get('stage', '')} epoch {record['epoch']:3}  loss {record['loss']:.3f}  valid Hits@10 "
        f"{100 * record['hits@10']:5.2f}  Hits@100 {100 * record['hits@100']:5.2f}  MAP@100 "
        f"{100 * record['map@100']:5.2f}{gain}  {record['train_seconds']:.1f} s{'  best' * improved}"
    ).lstrip()


def tensorboard_log(config: Config, out: str | PathLike[str] | None) -> Callable[[dict[str, Any]], None]:
    if not config.train.tensorboard or rank_and_world_size()[0]:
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
