"""Searching settings with Optuna, on validation data alone."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from dmhant.experiments.study import as_typed
from dmhant.models.registry import spec_of
from dmhant.training.config import flatten, load_config, to_yaml
from dmhant.training.identity import key_of
from dmhant.training.settings import Config
from dmhant.util import progress
from dmhant.util.errors import ConfigError, TrainingError
from dmhant.util.extras import require
from dmhant.util.files import write_text
from dmhant.util.settings import Settings, plain_key

RANDOM_TRIALS = 8  # Before the sampler follows the best so far


class Range(Settings):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 with log")
        return self


class Choices(NamedTuple):
    values: list[Any]


Space = dict[str, Range | Choices]


def _settings(config: Config) -> dict[str, Any]:
    return dict(flatten(config.model_dump(mode="json")))


def space_of(config: Config, given: Mapping[str, Any] | None = None) -> Space:
    """Check a space: for each `model.*` or `train.*` key, a list of values or `low`, `high` and `log`."""
    spec = spec_of(config.model.name)
    if given is None:
        given = {key: values for key, values in spec.search.items() if key in _settings(config)}
        given |= {key: [_settings(config)[key]] for key in spec.published_sizes if key not in given}
        if not given:
            raise ConfigError(
                f"{spec.name} has nothing to search by default. Name some settings with --space."
            )
    space: Space = {}
    for key, values in given.items():
        key = spec.settings.full_key(plain_key(key))
        if isinstance(values, Mapping) and any(known.startswith(f"{key}.") for known in _settings(config)):
            space |= space_of(config, {f"{key}.{inner}": value for inner, value in values.items()})
        elif not key.startswith(("model.", "train.")) or key == "model.name":
            raise ConfigError(f"{key} cannot be searched: only a model's model.* and train.* settings can.")
        elif key not in _settings(config):
            load_config(config, {key: "0"})  # Raises, and names the nearest key.
        elif isinstance(values, Mapping):
            space[key] = Range.checked(values, key)
        elif isinstance(values, list) and values:
            space[key] = Choices(values)
        else:
            raise ConfigError(f"{key}: give a list of values, or low and high; got {values!r}.")
    return space


def _suggest(trial: Any, key: str, values: Range | Choices, usual: Any) -> Any:
    if isinstance(values, Choices):
        texts = [as_typed(value) for value in values.values]
        return values.values[texts.index(trial.suggest_categorical(key, texts))]
    if type(usual) is int or (usual is None and values.low.is_integer() and values.high.is_integer()):
        return trial.suggest_int(key, int(values.low), int(values.high), log=values.log)
    return float(f"{trial.suggest_float(key, values.low, values.high, log=values.log):.3g}")


def tune(
    config: Config, space: Space, trials: int, out: str | PathLike[str] | None, store: str | PathLike[str]
) -> list[dict[str, Any]]:
    """Search until there are `trials` trials, and write the best config to `out`, if that is given.

    The first trial is `config` as it is, so the winner is never worse on validation data. The second has the
    model's published sizes, if the space has their keys. Trials are kept in `store`, and the same search
    continues from them.

    Returns:
        The finished trials, best first: `trial`, `valid` (the mean of the six metrics) and the settings.
    """
    if not config.data.path:
        raise ConfigError("Nothing to tune on. Give --config demo, a benchmark's config, or data.path=FILE.")
    out = None if out is None else Path(out)
    if out and out.exists():
        raise ConfigError(f"{out} exists, and is never overwritten. Choose another --out.")
    optuna = require("optuna")
    from dmhant.data.load import load
    from dmhant.evaluation.metrics import selection_score
    from dmhant.experiments.keys import code_key, run_key
    from dmhant.experiments.store import Store
    from dmhant.runs.fit import train

    dataset, usual = load(config.data), _settings(config)
    run_id = run_key(config, dataset.fingerprint, code_key(config.model.name))
    journal = Store(store).journal(key_of(run_id, repr(space)), config)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(journal)))
    search = optuna.create_study(
        storage=storage, study_name="tune", direction="maximize", load_if_exists=True
    )
    seed = (config.seed + len(search.trials)) % 2**32
    search.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
    states, published = optuna.trial.TrialState, spec_of(config.model.name).published_sizes
    fixed = [{key: usual[key] for key in space}]
    if published.keys() <= space.keys() and (resized := fixed[0] | dict(published)) != fixed[0]:
        fixed.append(resized)
    for number in range(len(search.get_trials(states=[states.COMPLETE, states.FAIL])), trials):
        trial = search.ask()
        if number < len(fixed):
            changes = fixed[number]
        else:
            changes = {key: _suggest(trial, key, space[key], usual[key]) for key in space}
        trial.set_user_attr("settings", {"trial": number + 1, **changes})
        try:
            with progress.quiet():
                run = train(_changed(config, changes), dataset, test=False)
        except (ConfigError, TrainingError) as error:
            search.tell(trial, state=states.FAIL)
            news = f"FAILED. {error}"
        else:
            score = selection_score(run.metrics["valid"]["users"])
            search.tell(trial, score)
            news = f"{100 * score:.2f}"
        tried = " ".join(f"{key}={as_typed(value)}" for key, value in changes.items())
        progress.note(f"[{number + 1}/{trials}] {tried}: {news}")
    finished = sorted(search.get_trials(states=[states.COMPLETE]), key=lambda trial: -trial.value)
    if not finished:
        raise TrainingError(f"All {trials} trials failed, so no config is written. Change the search space.")
    ranked = [trial.user_attrs["settings"] | {"valid": trial.value} for trial in finished]
    if out:
        write_text(out, to_yaml(best_config(config, space, ranked)))
    return ranked


def best_config(config: Config, space: Space, ranked: list[dict[str, Any]]) -> Config:
    return _changed(config, {key: ranked[0][key] for key in space})


def _changed(config: Config, values: dict[str, Any]) -> Config:
    """Naming `train.batch_size` stops steps from growing with the data, so it is named only if it is new."""
    unchanged = "train.batch_size", config.train.batch_size
    return load_config(config, dict(item for item in values.items() if item != unchanged))
