"""Errors that a user can fix. The command line prints their message alone and exits with 2."""

import difflib
from collections.abc import Iterable
from numbers import Integral
from typing import Any


class DmhantError(Exception):
    """Base of every error that this package raises on purpose."""


class ConfigError(DmhantError, ValueError):
    """A setting or an argument is unknown or out of range."""


class DataError(DmhantError, ValueError):
    """Data is missing, unreadable, ambiguous or unfit for the request."""


class RunError(DmhantError):
    """A run folder cannot be read, written or resumed."""


class TrainingError(DmhantError):
    """Training cannot start or go on. `run` has the best weights so far, if an epoch was finished."""

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run


def suggestion(word: str, choices: Iterable[str], most: int = 1) -> str:
    """A sentence, with a leading space, that names the nearest choices; empty if none is near."""
    near = difflib.get_close_matches(word, list(choices), n=most)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def whole_number(value: object, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ConfigError(f"{name} should be a whole number from {least} up; got {value!r}.")
    return int(value)
