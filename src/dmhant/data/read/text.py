"""Opening a user's file, within the size limit."""

from pathlib import Path

from dmhant.util.errors import DataError

MAX_BYTES = 2 * 2**30
MAX_ROWS = 100_000_000


def check_file(path: Path) -> None:
    if not path.is_file():
        raise DataError(
            f"{path} is a folder; a file is needed." if path.is_dir() else f"{path} does not exist."
        )
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise DataError(
            f"{path} has {size / 2**30:.1f} GiB, over the limit of {MAX_BYTES / 2**30:g} GiB for a file. "
            "Keep a shorter period or fewer columns."
        )


def check_rows(rows: int, name: str) -> None:
    if rows > MAX_ROWS:
        raise DataError(f"{name} has {rows:,} events or edges, over the limit of {MAX_ROWS:,}. Use fewer.")


def read_text(path: Path, most: int = -1) -> str:
    """The text of a file, or its first `most` characters, with every line ending as `\\n`."""
    try:
        check_file(path)
        with path.open(encoding="utf-8-sig") as file:
            return file.read(most)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        if most >= 0:
            return read_text(path)  # Only a reading of the whole file knows the line.
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8 "
            "(in a spreadsheet, as 'CSV UTF-8'), and unpack it if it is compressed."
        ) from None
