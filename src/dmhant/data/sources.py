"""Which reader a source needs."""

from os import PathLike
from pathlib import Path
from typing import Any

from dmhant.data.catalogue import BENCHMARKS
from dmhant.data.dataset import TRAIN
from dmhant.data.layouts import LAYOUTS, read_lines
from dmhant.data.raw import RawCascades, from_lists
from dmhant.data.settings import DataSettings
from dmhant.errors import DataError, suggestion

GRAPH_FILES = ("edges.txt", "graph.txt")


def read_cascades(source: Any, settings: DataSettings | None = None, times: Any = None) -> RawCascades:
    """Read cascades from a path, a DataFrame or lists, however few or short they are."""
    settings = settings or DataSettings()
    if not isinstance(source, str | PathLike):
        return from_lists(source, times)
    path = Path(source).expanduser()
    if not path.exists():
        raise DataError(f"{path} does not exist.{suggestion(str(source), [*BENCHMARKS, 'simulated'])}")
    format = settings.format or next(
        n for n, lay in LAYOUTS.items() if (path / next(iter(lay.files))).exists()
    )
    if not path.is_dir():
        return read_lines({path: TRAIN}, format)
    return read_lines({path / f: p for f, p in LAYOUTS[format].files.items() if (path / f).exists()}, format)


def graph_in(folder: Path) -> Path | None:
    return next((folder / name for name in GRAPH_FILES if (folder / name).is_file()), None)
