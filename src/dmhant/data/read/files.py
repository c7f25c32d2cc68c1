"""Opening a user's file: unpacked, within the size limit, and in the stated encoding."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from python_calamine import CalamineError

from dmhant.util.errors import DataError

MAX_BYTES = 2 * 2**30
MAX_ROWS = 100_000_000
OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    # Reddit's dumps are packed with the largest window.
    ".zst": lambda path: zstd.open(path, options={zstd.DecompressionParameter.window_log_max: 31}),
}
DAMAGED = (OSError, EOFError, RuntimeError, pa.ArrowException, CalamineError)
DAMAGED_PACKING = (lzma.LZMAError, zlib.error, zipfile.BadZipFile, zstd.ZstdError)


class File(NamedTuple):
    """`name` is the unpacked file's, in lower case."""

    path: Path
    name: str
    content: bytes

    def utf8(self, encoding: str, strict: bool = True) -> bytes:
        """The text as UTF-8, with every line ending as `\\n`. Unless `strict`, it may be UTF-8 already."""
        content = self.content
        if b"\0" in content[:1000] or not (encoding == "utf-8" and content.isascii()):
            content = self._decode(encoding, strict).removeprefix("\ufeff").encode(errors="backslashreplace")
        return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content

    def _decode(self, encoding: str, strict: bool) -> str:
        for name in (encoding,) if strict else ("utf-8", encoding):
            try:
                text, line = self.content.decode(name), 1
                if 5 * text[:1000].count("\0") <= len(text[:1000]):  # UTF-16 read as bytes is half zeros.
                    return text
            except UnicodeError as error:
                line = self.content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise DataError(
            f"{self.path}, line {line}: this is not {encoding.upper()} text. State its encoding, such as "
            "data.encoding=cp1252 (a Western spreadsheet's CSV) or data.encoding=utf-16 (its Unicode text). "
            f"A compressed file must end in {', '.join(OPENERS)} or .zip."
        )


def unpacked_name(path: Path) -> str:
    return (path.stem if path.suffix.lower() in (*OPENERS, ".zip") else path.name).lower()


@contextmanager
def reading(path: Path, kind: str = "") -> Iterator[None]:
    """Turns what the system and the libraries raise on a bad file into our error."""
    try:
        yield
    except (*DAMAGED, *DAMAGED_PACKING) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"{path} cannot be read{kind and f' as {kind}'}: {reason}.") from None


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, it raises if that cannot be told, as in a folder that may not be read."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return bool(path.stat())
    return False


def read_file(path: Path) -> File:
    """The content of a file, which is unpacked if its suffix says so."""
    name, suffix = unpacked_name(path), path.suffix.lower()
    if name.endswith((".tar", ".tgz", ".7z", ".rar")):
        raise DataError(f"{path} is an archive. Unpack it, and name the file or the folder that it holds.")
    with reading(path):
        if not path.is_file():
            raise DataError(f"{path} {'is a folder, not a file' if exists(path) else 'does not exist'}.")
        check_size(path.stat().st_size, path)
        if suffix in OPENERS:
            with OPENERS[suffix](path) as stream:
                return File(path, name, _unpack(stream, path))
        if suffix != ".zip":
            return File(path, name, path.read_bytes())
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not (m.is_dir() or Path(m.filename).name[:1] == ".")]
            if len(members) != 1:
                raise DataError(f"{path} holds {len(members)} files. Unpack it, and name one, or its folder.")
            check_size(members[0].file_size, path)
            return File(path, Path(members[0].filename).name.lower(), _unpack(archive.open(members[0]), path))


def _unpack(stream: Any, path: Path) -> bytes:
    content = io.BytesIO()
    while content.write(stream.read(2**24)):
        check_size(content.tell(), path)
    return content.getvalue()


def arrow_reader(content: bytes | memoryview) -> pa.BufferReader:
    """Reads a copy that Arrow owns: one of its threads may free a Python buffer at exit, which aborts."""
    buffer = pa.allocate_buffer(len(content))
    memoryview(buffer).cast("B")[:] = content
    return pa.BufferReader(buffer)


def check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise DataError(
            f"{path} holds more than the limit of {MAX_BYTES / 2**30:g} GiB for a file, once unpacked. "
            "Keep a shorter period or fewer columns."
        )


def check_rows(rows: int, name: str) -> None:
    if rows > MAX_ROWS:
        raise DataError(f"{name} has {rows:,} events or edges, over the limit of {MAX_ROWS:,}. Use fewer.")
