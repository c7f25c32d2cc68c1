"""Which reader a source needs."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from dmhant.data.benchmarks.catalogue import NAMES
from dmhant.data.dataset import TEST, TRAIN, VALID
from dmhant.data.read.columns import candidates
from dmhant.data.read.event_tables import read_events
from dmhant.data.read.files import exists, read_file, reading, unpacked_name
from dmhant.data.read.layouts import LAYOUTS, read_layout
from dmhant.data.read.lists import from_lists
from dmhant.data.read.raw import RawCascades
from dmhant.data.read.tables import JSON, SUFFIXES, is_frame
from dmhant.data.settings import DataSettings
from dmhant.util.errors import ConfigError, DataError, suggestion

GRAPH_FILES = [stem + suffix for stem in ("edges", "graph") for suffix in (".txt", *SUFFIXES)]
NO_CASCADES = r"(readme|licen[cs]e|edges|graph|network)(\..*)?|.*\.(md|py|pickle|pkl|npy|npz|pt|ya?ml)"
PART_WORDS = {TRAIN: "train", VALID: "val(id|idation)?(?![a-z])|dev(?![a-z])", TEST: "(?<!la)test"}
PLAIN_HEADER = rb"(?i)\W{0,9}cascade\W+user\b"


def read_cascades(
    source: Any, settings: DataSettings | None = None, times: Any = None, *, strict: bool = False
) -> RawCascades:
    """Read cascades from a file, a folder, a DataFrame or lists, however few or short they are.

    Unless `strict`, the settings may be those of other data, such as a run's. The source may then be as they
    say, or a plain table: in UTF-8, with the usual names in its header and with dates in a usual form.
    """
    settings = settings or DataSettings()
    if isinstance(source, dict):
        found = candidates([str(key) for key in source], settings.columns, strict)
        if found["cascade"] and found["user"]:
            raise DataError("A dict holds cascades by their id. For columns, pass pandas.DataFrame(columns).")
    if not isinstance(source, str | PathLike) and not is_frame(source):
        return from_lists(source, times, settings, strict)
    if times is not None:
        raise ConfigError("`times` goes with lists of users; files and tables hold their own times.")
    if is_frame(source):
        return read_events(source, settings, strict)

    path = Path(source).expanduser()
    with reading(path):
        if path.is_dir():
            return _read_folder(path, settings, strict)
        if not exists(path):
            near = [*NAMES, *map(str, path.parent.glob("*"))]
            raise DataError(f"{path} does not exist.{suggestion(str(path), near)}")
    return _read_file(path, settings, strict)


def _read_file(path: Path, settings: DataSettings, strict: bool) -> RawCascades:
    file = read_file(path)
    format = settings.format or _format_of(file.name) or "table"
    if not strict:  # The file may be a plain table, whatever the format of the data before it.
        lists = format == "json-lists" and file.name.endswith(JSON) and b"[" in file.content[:999].strip()[1:]
        if not lists and (file.name.endswith(SUFFIXES) or re.match(PLAIN_HEADER, file.content)):
            format = "table"
    if format in LAYOUTS:
        return read_layout([(file, TRAIN)], format, settings, strict)
    return read_events(file._replace(name=".jsonl") if format == "jsonl" else file, settings, strict)


def graph_in(folder: Path) -> Path | None:
    """The friendship file of a folder, if it has one."""
    files = _files(folder) if folder.is_dir() else {}
    found = [files[name] for name in GRAPH_FILES if name in files]
    if len(found) > 1:
        raise DataError(f"{folder} holds {found[0].name} and {found[1].name}. Choose one with data.edges.")
    return found[0] if found else None


def _files(folder: Path) -> dict[str, Path]:
    """The visible files by their unpacked name; a packed one yields to its unpacked copy."""
    paths = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith((".", "~$"))]
    return dict(sorted({unpacked_name(path): path for path in sorted(paths, reverse=True)}.items()))


def _read_folder(folder: Path, settings: DataSettings, strict: bool) -> RawCascades:
    format: str = settings.format or ""
    edges = Path(settings.edges or "").expanduser().resolve()
    files = _files(folder / "tree" if format == "trees" and (folder / "tree").is_dir() else folder)
    names = [name for name in files if files[name].resolve() != edges and not re.fullmatch(NO_CASCADES, name)]
    if format == "trees" and names:
        return read_layout([(read_file(files[name]), TRAIN) for name in names], format, settings, strict)

    split = {name: part for name in names for part, word in PART_WORDS.items() if re.search(word, name)}
    usual = {_format_of(name) for name in names if split.get(name, TRAIN) == TRAIN}
    if len(formats := [key for key in LAYOUTS if key in usual and format in ("", key)]) > 1:
        raise DataError(f"{folder} has several layouts. Set data.format={' or data.format='.join(formats)}.")
    parts = {part: name for name, part in split.items()}
    if formats:
        format = formats[0]
        parts = {split.get(name, TRAIN): name for name in names if _format_of(name) == format}
    elif format not in LAYOUTS or len(parts) < len(split) or TRAIN not in parts:
        hint = "cascade" if format in LAYOUTS else f"({'|'.join(map(re.escape, SUFFIXES))})$"
        if len(likely := [name for name in names if re.search(hint, name)] or (names if format else [])) == 1:
            return _read_file(files[likely[0]], settings, strict)
        raise DataError(
            f"{folder} holds {', '.join(list(files)[:10]) or 'no file'}, which does not tell the layout. "
            "Point data.path at the cascades, or set data.format, which is `trees` for a file per cascade."
        )
    chosen = [(read_file(files[name]), part) for part, name in sorted(parts.items())]
    raw = read_layout(chosen, format, settings, strict)
    unread = [name for name in split if name not in parts.values()]
    return replace(raw, notes=raw.notes + (f"Did not read {', '.join(unread)}.",) * bool(unread))


def _format_of(name: str) -> str | None:
    """The layout whose files usually have this name."""
    return next((key for key, layout in LAYOUTS.items() if name and re.fullmatch(layout.files, name)), None)
