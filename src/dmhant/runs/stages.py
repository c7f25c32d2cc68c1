"""Taking a run's model through its stages, with a checkpoint and a line of progress after each epoch."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import Any

from dmhant.models.base import Model
from dmhant.runs.folder import RunFolder
from dmhant.runs.run import Run
from dmhant.training.evaluator import Evaluator
from dmhant.training.hardware import broadcast, rank_and_world_size
from dmhant.training.settings import Config
from dmhant.training.trainer import Trainer, seed_with
from dmhant.util import progress
from dmhant.util.errors import ConfigError, TrainingError
from dmhant.util.extras import require


def train_stages(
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
        valid = run.evaluator("valid", settings.valid_targets)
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
        with run.evaluator("valid").scoring(model) as batches:
            model.calibrate(batches)
    elif run.history[-1]["targets"] == run.data.splits.valid.n_targets:
        best = run.history[trainer.best_epoch - 1]
        run.metrics = {
            "valid": {"users": {key: value for key, value in best.items() if key == "targets" or "@" in key}}
        }


def _validate(scorer: Evaluator, model: Model) -> dict[str, float]:
    return broadcast(scorer.metrics(model))


def _epoch_line(record: dict[str, Any], improved: bool) -> str:
    return (
        f"{record.get('stage', '')} epoch {record['epoch']:3}  loss {record['loss']:.3f}  valid Hits@10 "
        f"{100 * record['hits@10']:5.2f}  Hits@100 {100 * record['hits@100']:5.2f}  MAP@100 "
        f"{100 * record['map@100']:5.2f}  {record['train_seconds']:.1f} s{'  best' * improved}"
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
