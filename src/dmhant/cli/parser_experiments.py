"""The arguments of the commands that run many runs."""

from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any


def add_experiments(
    commands: Any, command: Callable[..., ArgumentParser], count: Callable[[str], int]
) -> None:
    """Add `reproduce`, `sweep`, `compare` and `tune`."""
