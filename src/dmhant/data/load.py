"""Loading a data set from a benchmark's name, the simulator, a path, a DataFrame or lists."""

import os
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from dmhant.data.assemble import Reading, assemble
from dmhant.data.benchmarks.catalogue import BENCHMARKS, NAMES, SIMULATED
from dmhant.data.benchmarks.download import download
from dmhant.data.benchmarks.simulate import simulate
from dmhant.data.dataset import Dataset
from dmhant.data.read.attributes import with_items
from dmhant.data.read.graphs import EdgeList, read_graph
from dmhant.data.read.raw import RawCascades
from dmhant.data.read.sources import graph_in, read_cascades
from dmhant.data.settings import Columns, DataSettings
from dmhant.util.errors import ConfigError


def load_dataset(
    source: Any = None,
    *,
    edges: Any = None,
    times: Any = None,
    items: Any = None,
    user_features: Any = None,
    **settings: Any,
) -> Dataset:
    """Read cascades, and perhaps a friendship graph.

    Args:
        source: A benchmark's name, `"simulated"`, a file or a folder, a DataFrame of events, or a list of
            cascades, each a list of users or of (user, time) pairs.
        edges: Who follows whom: a file, pairs, a DataFrame, a SciPy matrix, a NetworkX or DGL graph, or an
            `edge_index`. `"none"` leaves out the graph that comes with the source.
        times: For lists of users, a list of times for each.
        items: What each cascade is about: a file or a DataFrame with text, tags or embeddings; a mapping from
            a cascade's id to one of those; or an array with a row for each cascade.
        user_features: A file or a DataFrame of users' attributes.
        settings: Any `data.*` setting, such as `split="random"` or `columns={"user": "author"}`.
    """
    if isinstance(source, str | PathLike):
        local = isinstance(source, PathLike) and fspath(source) in NAMES
        settings["path"], source = f"./{source}" if local else source, None
    given = {"edges": edges, "items": items, "user_features": user_features}
    files = {key: fspath(value) for key, value in given.items() if isinstance(value, str | PathLike)}
    objects = {key: value for key, value in given.items() if key not in files}
    return assemble(read(DataSettings.checked(settings | files, "data"), source, times=times, **objects))


def load(settings: DataSettings) -> Dataset:
    """The data set that `settings` describe."""
    return assemble(read(settings))


def read(
    settings: DataSettings,
    source: Any = None,
    edges: Any = None,
    times: Any = None,
    items: Any = None,
    user_features: Any = None,
) -> Reading:
    """The data as it is given, from the arguments or else from the files that the settings name."""
    reading = _events(settings, source, edges, times)
    raw, items = reading.raw, settings.items if items is None else items
    if isinstance(items, str) and items.strip().lower() == "none":
        raw = replace(raw, texts=None)
    elif items is not None:
        raw = with_items(raw, items, settings, strict=True)
    elif settings.columns.text and raw.texts is None:
        raise ConfigError(
            "data.columns.text names a column of an event table. For other data, set data.items."
        )
    return reading._replace(
        raw=raw, user_features=settings.user_features if user_features is None else user_features
    )


def _events(settings: DataSettings, source: Any, edges: Any, times: Any) -> Reading:
    if source is not None:
        raw = read_cascades(source, settings, times, strict=True)
        return Reading("data", raw, _graph(raw, settings, edges), settings.model_copy(update={"path": None}))
    if not settings.path:
        raise ConfigError(
            f"No data is given. Set data.path to a file, a folder, or one of {', '.join(NAMES)}."
        )
    if times is not None:
        raise ConfigError("`times` goes with lists of users; other sources hold their own times.")
    name = settings.path if os.path.exists(settings.path) else settings.path.strip().lower()  # noqa: PTH110
    if name == SIMULATED:
        raw, graph = simulate(settings.simulation)
        if edges is not None or settings.edges:
            graph = _graph(raw, settings, edges) or EdgeList(graph.names, graph.pairs[:, :0], 0)
        return Reading(name, raw, graph, _with_defaults(settings, split="start"))
    if name in BENCHMARKS:
        return _benchmark(name, settings, edges)
    path = Path(settings.path).expanduser()
    raw = read_cascades(path, settings, strict=True)
    if settings.format == "trees":
        settings = _with_defaults(settings, time_unit="m")
    return Reading(path.resolve().name, raw, _graph(raw, settings, edges, path), settings)


def _benchmark(name: str, settings: DataSettings, edges: Any) -> Reading:
    entry, folder = BENCHMARKS[name], download(name)
    rules = DataSettings(**settings.model_dump(include={"ties", "split_seed", "ignore_users"}))
    if entry.format == "stack-exchange":
        from dmhant.data.benchmarks.stack_exchange import thread_events

        columns = Columns(source="source", text="text")
        raw = read_cascades(thread_events(folder), rules.model_copy(update={"columns": columns}))
        settings = settings.model_copy(update={"columns": columns})
    else:
        raw = read_cascades(folder, _with_defaults(rules, format=entry.format))
    graph = _graph(raw, settings, edges, None if entry.optional else folder)
    settings = _with_defaults(
        settings,
        clock=entry.clock,
        split=entry.split,
        max_length=entry.max_length,
        repeat_last=entry.repeat_last,
        time_unit="s",
    )
    if Path(name).exists() and not Path(name).samefile(folder):
        raw = replace(
            raw, notes=(f"Read the benchmark {name}; for the local path, write ./{name}.", *raw.notes)
        )
    return Reading(name, raw, graph, settings, entry.longest)


def _graph(
    raw: RawCascades, settings: DataSettings, edges: Any, folder: Path | None = None
) -> EdgeList | None:
    """The graph given in Python, else the one in the settings, else the one in the folder."""
    if edges is None and settings.edges and settings.edges.strip().lower() == "none":
        return None
    source = edges if edges is not None else settings.edges or (folder and graph_in(folder))
    return None if source is None else read_graph(source, raw.names, settings, strict=True)


def _with_defaults(settings: DataSettings, **defaults: Any) -> DataSettings:
    return settings.model_copy(update={k: v for k, v in defaults.items() if getattr(settings, k) is None})
