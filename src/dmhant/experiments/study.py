"""A study file, and the checked configs that it stands for. Only naming metrics imports PyTorch."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dmhant.experiments.own_models import modules_of_model
from dmhant.models.registry import canonical, spec_of
from dmhant.training.config import SHIPPED, Overrides, dotted, flatten, load_config, read_yaml
from dmhant.training.settings import Config
from dmhant.util.errors import ConfigError, suggestion
from dmhant.util.settings import Count, Settings

STUDIES = SHIPPED / "studies"
DIAGNOSED = STUDIES / "protocol.yaml"  # The one study that may choose an epoch on test data
PROTOCOL = "protocol"  # Stands beside the grid's keys in a variant's point
MOST_RUNS = 10_000  # Of one row on one data set
StudySource = str | PathLike[str] | Mapping[str, Any]


def _listed(value: Any) -> Any:
    values = [value] if isinstance(value, str | PathLike) else value
    return [*map(_as_text, values)] if isinstance(values, list | tuple) else values


def _as_text(value: Any) -> Any:
    return fspath(value) if isinstance(value, PathLike) else value


def _as_row(row: Any) -> Any:
    """A model's name, or a config file, stands for a row."""
    row = _as_text(row)
    return {"config" if _is_yaml(row) else "model": row} if isinstance(row, str) else row


def _is_yaml(source: str) -> bool:
    return Path(source).suffix.lower() in (".yaml", ".yml")


def _by_dotted_key(value: Any) -> Any:
    return dotted(value) if isinstance(value, Mapping) else value


Names = Annotated[list[str], BeforeValidator(_listed)]
Changes = Annotated[dict[str, Any], BeforeValidator(_by_dotted_key)]
Grid = Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], BeforeValidator(_by_dotted_key)]


class _Part(Settings):
    """What a study says of all its rows, and a row of itself."""

    datasets: Names = Field(
        default=[], description="Configs or data files; in a row, the only ones that it runs on"
    )
    seeds: Count | None = None
    one_seed: Names = Field(default=[], description="Data sets on which one seed is run, whatever `seeds` is")
    set: Changes = Field(default={}, description="Settings to change")
    grid: Grid = Field(default={}, description="Settings with lists of values; every combination is run")


class Row(_Part):
    model: str | None = Field(default=None, description="By default, the config's")
    config: str | dict[str, Any] | None = Field(
        default=None, description="A config, such as a tuned one, whose `model.*` and `train.*` are the row's"
    )
    label: str | None = None
    apart: bool = Field(
        default=False, description="It knows more than the other rows, so it is never marked as best"
    )


class Study(_Part):
    title: str | None = None
    about: str = ""
    rows: list[Annotated[Row, BeforeValidator(_as_row)]] = []
    protocols: dict[str, Changes] = Field(
        default={}, description="Named sets of settings; every row runs under each, and is compared within it"
    )
    diagnosis: str | None = Field(
        default=None, description="The protocol whose epochs are picked on test data"
    )
    metrics: Names = Field(default=[], description="What the tables show, in place of the usual ones")
    reference: str | None = Field(
        default=None, description="The label of the row that the others are compared with"
    )
    claim: Literal["baselines", "modules", "robustness", "width"] | None = None
    statistics: dict[str, dict[str, float]] = Field(
        default={}, description="Published sizes, to show beside ours"
    )
    optional: Names = Field(default=[], description="Data sets that are left out where their file is absent")
    windows: dict[str, tuple[str | float, str | float]] = Field(
        default={}, description="Each data set's observed time and horizon, for a study of forecasts"
    )
    studies: Names = Field(default=[], description="Other studies, to run in place of this one")


@dataclass(frozen=True, eq=False)
class Variant:
    """A row on one data set, at one point of its grid.

    Attributes:
        place: Its row's number among those that run.
        point: The value of each grid key, and the protocol's name if the study has several.
        usual: Whether the grid leaves the row's config as it is.
        plain: Whether neither the row nor the grid changes any setting.
        diagnosis: Whether its epoch is picked on test data.
    """

    dataset: str
    label: str
    place: int
    point: dict[str, Any]
    config: Config
    seeds: range
    usual: bool
    plain: bool
    apart: bool
    diagnosis: bool


@dataclass(frozen=True, eq=False)
class Plan:
    """A study, as it was asked for.

    Attributes:
        reference: The label of the reference row, if that is among the variants.
        metrics: Those that were asked for, if any.
        command: Gives it again.
        alone: False if another study lists it.
        narrowed: Whether its data sets or models were chosen.
    """

    name: str
    study: Study
    variants: list[Variant]
    reference: str | None
    metrics: Sequence[str]
    command: str
    alone: bool
    narrowed: bool


def plans_of(
    source: StudySource,
    datasets: Sequence[str] = (),
    models: Sequence[str] = (),
    seeds: int | None = None,
    overrides: Overrides = (),
    metrics: str | Sequence[str] = (),
    imports: Sequence[str] = (),
) -> list[Plan]:
    """The plan of a study file or a shipped study, or of each study that it lists.

    A name in `datasets` or `models` narrows the studies if any has it, and is otherwise added to each.
    `imports` are what `--import` was given, for the recorded command.
    """
    top = _read(source)
    given = source if isinstance(source, Mapping) else fspath(source)
    parts: list[str | Mapping[str, Any]] = [*dict.fromkeys(top.studies)] or [given]
    studies = [(name, _read(name)) for name in parts]
    datasets, models, changes = [*map(_source, datasets)], [*map(canonical, models)], dotted(overrides)
    known_sets = {_source(name) for _, study in studies for name in study.datasets}
    known_models = {_model(row) for _, study in studies for row in study.rows}
    metrics = _metrics(metrics)
    options = {
        "datasets": datasets,
        "models": models,
        "seeds": [str(seeds)] if seeds else [],
        "metrics": metrics,
    }
    plans, narrowed = [], bool(models or datasets)
    for name, study in studies:
        own = [*map(_source, study.datasets)]
        sets = [entry for entry in datasets if entry in own or entry not in known_sets] if datasets else own
        sets = [entry for entry in sets if entry in datasets or entry not in _absent(study)]
        rows = [row for row in study.rows if _model(row) in models] if models else study.rows or [Row()]
        rows = rows + [Row(model=model) for model in models if model not in known_models]
        variants = []
        for entry in sets:
            found = _variants_on(entry, study, rows, seeds, changes)
            variants += (
                _with_shared_seeds(found, entry) if not seeds and study in _ranking_studies() else found
            )
        _refuse_repeats(variants)
        if variants:
            plans.append(
                Plan(
                    _stem(name) if isinstance(name, str) else "sweep",
                    study,
                    variants,
                    _reference(study, variants, narrowed),
                    metrics or _metrics(study.metrics),
                    _command(name, options, changes, imports or _own_modules(variants)),
                    alone=not top.studies,
                    narrowed=narrowed,
                )
            )
    if not plans:
        name = given if isinstance(given, str) else "The study"
        raise ConfigError(f"{name} has nothing to run: check its `datasets`, and --datasets and --models.")
    return plans


def _absent(study: Study) -> list[str]:
    paths = {name: load_config(name).data.path or "" for name in map(_source, study.optional)}
    return [name for name, path in paths.items() if not Path(path).exists()]


def _metrics(names: str | Sequence[str]) -> Sequence[str]:
    if not names:
        return ()
    from dmhant.evaluation.metrics import metric_names  # Its package imports PyTorch.

    return metric_names(names)


def _read(source: StudySource) -> Study:
    study = Study.checked(source if isinstance(source, Mapping) else read_yaml(source, STUDIES))
    if study.diagnosis and study != Study.checked(read_yaml(DIAGNOSED)):
        raise ConfigError(
            "diagnosis: only the shipped `protocol` study picks epochs on test data. Remove the key."
        )
    own = [*map(_source, study.datasets)]
    for name in (name for part in (study, *study.rows) for name in part.datasets + part.one_seed):
        if _source(name) not in own:
            raise ConfigError(f"{name!r} is not among the study's `datasets`.{suggestion(name, own)}")
    return study


def _model(row: Row) -> str | None:
    return _method(row)["model.name"] if row.config else row.model and canonical(row.model)


def _method(row: Row) -> dict[str, Any]:
    """The `model.*` and `train.*` settings of a row's config. Its data and seed are the study's to choose."""
    config = load_config(row.config)
    if row.model and canonical(row.model) != config.model.name:
        raise ConfigError(
            f"A row's model is {row.model}, but its config is of {config.model.name}. Give one."
        )
    return dotted(config.model_dump(include={"model", "train"}))


def _source(entry: str) -> str:
    """A shipped config's name in lower case; a path as it is."""
    name = entry.strip().lower()
    return name if name in {file.stem for file in SHIPPED.glob("*.yaml")} else entry.strip()


def _stem(source: str) -> str:
    return Path(source).resolve().stem if Path(source).exists() else Path(source).stem.lower()


def _is_data(source: str) -> bool:
    path = Path(source)
    shipped = (SHIPPED / f"{path.name}.yaml").is_file() and path.name == source
    return path.exists() and not shipped and not _is_yaml(source)


@cache
def _ranking_studies() -> list[Study]:
    """The shipped studies of next-user figures. A backtest of forecasts shares no figure with them."""
    studies = [_read(str(file)) for file in STUDIES.glob("*.yaml")]
    return [study for study in studies if not study.windows]


@cache
def _most_seeds(source: str) -> dict[str, range]:
    """For each config that the shipped studies run on a data set, the most seeds that any of them asks."""
    studies = [study for study in _ranking_studies() if source in study.datasets]
    variants = [variant for study in studies for variant in _variants_on(source, study, study.rows, None, {})]
    variants.sort(key=lambda variant: len(variant.seeds))
    return {variant.config.model_dump_json(): variant.seeds for variant in variants}


def _with_shared_seeds(variants: list[Variant], source: str) -> list[Variant]:
    """A row that several shipped studies have gets the same seeds, and so one figure, in all of them."""

    def widened(variant: Variant) -> Variant:
        shared = _most_seeds(source).get(variant.config.model_dump_json(), variant.seeds)
        return replace(variant, seeds=max(variant.seeds, shared, key=len))

    return [*map(widened, variants)]


def _variants_on(
    source: str, study: Study, rows: list[Row], seeds: int | None, overrides: dict[str, Any]
) -> list[Variant]:
    return [
        variant
        for protocol in study.protocols or [""]
        for place, row in enumerate(rows)
        for variant in _variants(study, protocol, row, place, source, seeds, overrides)
    ]


def _variants(
    study: Study,
    protocol: str,
    row: Row,
    place: int,
    source: str,
    seeds: int | None,
    overrides: dict[str, Any],
) -> Iterator[Variant]:
    if row.datasets and source not in map(_source, row.datasets):
        return
    grid, rules = study.grid | row.grid, study.protocols.get(protocol, {})
    if "seed" in grid or "model.name" in grid | overrides:
        raise ConfigError(
            "A study takes its seeds from `seeds` or --seeds, and its models from `rows` or --models."
        )
    for key in overrides.keys() & (grid | row.set | rules).keys():
        raise ConfigError(
            f"The study itself varies {key}. To change its values, sweep a copy of the study file."
        )
    base = {"data": {"path": source}} if _is_data(source) else read_yaml(source)
    if row.config:
        base = {k: v for k, v in dotted(base).items() if not k.startswith(("model.", "train."))} | _method(
            row
        )

    def resolved(point: Mapping[str, Any]) -> Config:
        try:
            return load_config(base, study.set | rules | overrides | row.set | dict(point), row.model)
        except ConfigError as error:
            raise ConfigError(f"{row.label or row.model or 'The row'} on {_stem(source)}: {error}") from None

    usual = resolved({})
    spec = spec_of(usual.model.name)
    single = not spec.seeded or source in map(_source, study.one_seed + row.one_seed)
    count = 1 if single else seeds or row.seeds or study.seeds or 1
    origin = f" ({_stem(row.config) if isinstance(row.config, str) else 'config'})" if row.config else ""
    label = (row.label or spec.label + origin) + " (reconstruction)" * spec.reconstruction
    if count * math.prod(map(len, grid.values())) > MOST_RUNS:
        raise ConfigError(
            f"{label} would have more than {MOST_RUNS:,} runs. Use fewer seeds or a smaller grid."
        )
    for values in product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        config = resolved(point)
        flat = dict(flatten(config.model_dump(mode="json")))
        shown = {key: _without_folders(flat.get(spec.settings.full_key(key), point[key])) for key in grid}
        yield Variant(
            _stem(source),
            label,
            place,
            {PROTOCOL: protocol, **shown} if protocol else shown,
            config,
            range(config.seed, config.seed + count),
            usual=config.model_dump() == usual.model_dump(),
            plain=not (grid or row.set or row.config),
            apart=row.apart,
            diagnosis=protocol == study.diagnosis,
        )


def _reference(study: Study, variants: list[Variant], narrowed: bool) -> str | None:
    """The label that `reference` names: in any case, or by its model."""
    if study.reference is None:
        return None
    labels = {variant.label.lower(): variant.label for variant in variants}
    models = {variant.config.model.name: variant.label for variant in variants if variant.plain}
    alike = {variant.label for variant in variants if variant.config.model.name == study.reference.lower()}
    sole = alike.pop() if len(alike) == 1 else None
    label = (models | labels).get(study.reference.lower(), sole)
    if not (label or narrowed):
        hint = suggestion(study.reference, labels.values()) or f" There are: {', '.join(labels.values())}."
        raise ConfigError(f"reference: no row is labelled {study.reference!r}.{hint}")
    return label


def _refuse_repeats(variants: list[Variant]) -> None:
    seen = set()
    for variant in variants:
        name = f"{described(variant.label, variant.point)} on {variant.dataset}"
        if name in seen:
            raise ConfigError(f"The study has {name} twice. Remove one, or give each row its own `label`.")
        seen.add(name)


def described(label: str, point: Mapping[str, Any]) -> str:
    """A variant's name, such as `DMHANT, width 32`."""
    parts = (value if key == PROTOCOL else f"{words(key)} {as_typed(value)}" for key, value in point.items())
    return ", ".join([label, *parts])


def words(key: str) -> str:
    return key.rpartition(".")[2].replace("_", " ")


def as_typed(value: Any) -> str:
    """A value as one would write it in an override."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_typed, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)


def _without_folders(value: Any) -> Any:
    """Results are shared, so they name no place on this machine."""
    if isinstance(value, Mapping):
        return {key: _without_folders(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(_without_folders, value)]
    value = _as_text(value)
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def _own_modules(variants: list[Variant]) -> list[str]:
    """What to import for the models that were registered from Python. A script or a notebook cannot be."""
    specs = [spec_of(name) for name in dict.fromkeys(variant.config.model.name for variant in variants)]
    return [
        *dict.fromkeys(name for spec in specs for name in modules_of_model(spec)[:1] if name != "__main__")
    ]


def _command(
    source: str | Mapping[str, Any],
    options: Mapping[str, Sequence[str]],
    overrides: Mapping[str, Any],
    imports: Sequence[str],
) -> str:
    """The command line; or, for a study that has no file, the call in Python."""
    texts = {option: ",".join(map(_without_folders, values)) for option, values in options.items() if values}
    changes = [f"{key}={as_typed(_without_folders(value))}" for key, value in overrides.items()]
    if isinstance(source, Mapping):
        given = [f"{option}={text if option == 'seeds' else repr(text)}" for option, text in texts.items()]
        call = ", ".join([repr(_without_folders(source)), *given, *[f"overrides={changes}"] * bool(changes)])
        return f"import {', '.join(['dmhant', *imports])}; dmhant.sweep({call})"
    parts = [word for name in imports for word in ("--import", _without_folders(name))]
    parts += ["sweep", _without_folders(source)] if Path(source).is_file() else ["reproduce", _stem(source)]
    parts += [word for option, text in texts.items() for word in (f"--{option}", text)]
    return shlex.join(["dmhant", *parts, *changes])
