"""Fetching a benchmark from its pinned origin."""

import hashlib
import os
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from dmhant.data.benchmarks.catalogue import BENCHMARKS, folder_of
from dmhant.util.errors import DataError, suggestion
from dmhant.util.files import whole_file
from dmhant.util.progress import bar

ORIGINS = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 20


def blob_id(content: bytes) -> str:
    """Git's checksum of a file."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def download(name: str, optional: bool = False) -> Path:
    """The folder of a benchmark, after fetching the files that it lacks. Files in place are never checked.

    `$DMHANT_MIRROR` takes the place of the origins' host. `optional` also fetches twitter-large's graph.
    """
    if name not in BENCHMARKS:
        raise DataError(
            f"There is no benchmark {name!r}.{suggestion(name, BENCHMARKS)} Known: {', '.join(BENCHMARKS)}."
        )
    benchmark, folder = BENCHMARKS[name], folder_of(name)
    base = f"{(os.environ.get('DMHANT_MIRROR') or ORIGINS).rstrip('/')}/{benchmark.origin}"
    wanted = benchmark.files | (benchmark.optional if optional else {})
    missing = [file for file in wanted if not (folder / file).is_file()]
    for done, file in enumerate(missing):
        try:
            content = _fetch(f"{base}/{file}", wanted[file], f"{name}/{file}")
            folder.mkdir(parents=True, exist_ok=True)
            with whole_file(folder / file) as target:
                target.write(content)
        except (OSError, HTTPException, ValueError) as error:
            urls = "".join(f"\n  {base}/{rest}" for rest in missing[done:])
            raise DataError(
                f"Could not download {name}/{file}: {getattr(error, 'reason', error)}.\n"
                f"Try again, set DMHANT_MIRROR to a mirror, or fetch{urls}\nand put the files in {folder}"
            ) from None
    return folder


def _fetch(url: str, checksum: str, label: str) -> bytes:
    content = bytearray()
    with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
        size = int(response.headers.get("Content-Length", 0))
        with bar(total=size or None, desc=label, unit="B", unit_scale=True) as progress:
            while chunk := response.read(2**16):
                content += chunk
                progress.update(len(chunk))
    if len(content) < size:
        raise ValueError(f"it was cut short at {len(content):,} of {size:,} bytes")
    if (found := blob_id(bytes(content))) != checksum:
        raise ValueError(f"it is corrupt, with checksum {found} instead of {checksum}")
    return bytes(content)
