"""Progress bars and notes. Both go to standard error, and `quiet` turns them off."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_quiet = ContextVar("quiet", default=False)


@contextmanager
def quiet(on: bool = True) -> Iterator[None]:
    token = _quiet.set(on or _quiet.get())
    try:
        yield
    finally:
        _quiet.reset(token)


def note(text: str) -> None:
    if not _quiet.get():
        print(text, file=sys.stderr, flush=True)


def bar(items: Iterable[Any] | None = None, **options: Any) -> Any:
    """A tqdm bar on a terminal or in a notebook, and none in a log."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # Without ipywidgets the bar is text.
        from tqdm.auto import tqdm

    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(items, disable=_quiet.get() or not watched, leave=False, **options)
