"""Which reader a source needs."""

from os import PathLike
from pathlib import Path
from typing import Any

from dmhant.data.benchmarks.catalogue import NAMES
from dmhant.data.dataset import TRAIN
from dmhant.data.read.columns import candidates
from dmhant.data.read.events import read_events
from dmhant.data.read.layouts import LAYOUTS, read_lines
from dmhant.data.read.raw import RawCascades, from_lists
from dmhant.data.read.tables import SUFFIXES, is_frame
from dmhant.data.settings import DataSettings
from dmhant.util.errors import ConfigError, DataError, suggestion

GRAPH_FILES = [stem + suffix for stem in ("edges", "graph") for suffix in (".txt", *SUFFIXES)]


def read_cascades(
    source: Any, settings: DataSettings | None = None, times: Any = None, *, strict: bool = False
) -> RawCascades:
    """Read cascades from a file, a folder, a DataFrame or lists, however few or short they are.

    Unless `strict`, the settings may be those of other data, such as a run's: column names that the table
    lacks yield to the usual ones, and a file named like a table is read as one whatever `format` says.
    """
    settings = settings or DataSettings()
    if isinstance(source, dict):
        found = candidates([str(key) for key in source], settings.columns, strict)
        if found["cascade"] and found["user"]:
            raise DataError("A dict holds cascades by their id. For columns, pass pandas.DataFrame(columns).")
    if not isinstance(source, str | PathLike) and not is_frame(source):
        return from_lists(source, times)
    if times is not None:
        raise ConfigError("`times` goes with lists of users; files and tables hold their own times.")
    if is_frame(source):
        return read_events(source, settings, strict)

    path = Path(source).expanduser()
    try:
        if path.is_dir():
            return _read_folder(path, settings, strict)
        if not path.exists():
            near = [*NAMES, *map(str, path.parent.glob("*"))]
            raise DataError(f"{path} does not exist.{suggestion(str(path), near)}")
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    named = next((name for name, layout in LAYOUTS.items() if path.name.lower() in layout.files), "table")
    format = settings.format or named
    if format == "table" or (path.suffix.lower() in SUFFIXES and not strict):
        return read_events(path, settings, strict)
    return read_lines({path: TRAIN}, format)


def graph_in(folder: Path) -> Path | None:
    """The friendship file of a folder, if it has one."""
    files = _files(folder) if folder.is_dir() else {}
    found = [files[name] for name in GRAPH_FILES if name in files]
    if len(found) > 1:
        raise DataError(
            f"{folder} holds {' and '.join(file.name for file in found)}. Choose one with data.edges."
        )
    return found[0] if found else None


def _files(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in sorted(folder.iterdir()) if path.is_file()}


def _read_folder(folder: Path, settings: DataSettings, strict: bool) -> RawCascades:
    files = _files(folder)
    main_files = {name: next(iter(layout.files)) for name, layout in LAYOUTS.items()}
    formats = [name for name, file in main_files.items() if file in files and settings.format in (None, name)]
    if len(formats) > 1:
        raise DataError(
            f"{folder} holds files of the {' and '.join(formats)} layouts. Choose with data.format."
        )
    if formats:
        parts = {files[name]: part for name, part in LAYOUTS[formats[0]].files.items() if name in files}
        return read_lines(parts, formats[0])
    tables = [
        path
        for name, path in files.items()
        if name.endswith(SUFFIXES) and name not in GRAPH_FILES and path != Path(settings.edges or "")
    ]
    if len(tables) == 1 and settings.format in (None, "table"):
        return read_events(tables[0], settings, strict)
    held = ", ".join(list(files)[:10]) or "no file"
    expected = [f"{file} ({name})" for name, file in main_files.items() if settings.format in (None, name)]
    expected += ["exactly one event table"] * (settings.format in (None, "table"))
    raise DataError(
        f"{folder} should hold {' or '.join(expected)}, but holds {held}. "
        "Point data.path at the file of cascades itself."
    )
