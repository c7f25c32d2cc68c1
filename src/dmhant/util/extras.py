"""Importing optional packages, with an error that names the extra to install."""

import os
from importlib import import_module
from typing import Any

from dmhant.util.errors import ConfigError

_EXTRAS = {"optuna": "tune", "sentence_transformers": "text"}


def require(package: str) -> Any:
    if package == "dgl":
        os.environ.setdefault("DGLBACKEND", "pytorch")
    try:
        return import_module(package)
    except ImportError as error:
        extra = _EXTRAS.get(package, package)
        remedy = (
            "Run `make dgl`" if package == "dgl" else f'Install the `{extra}` extra: pip install ".[{extra}]"'
        )
        raise ConfigError(
            f"This needs {package}, which did not import ({error}). {remedy} in the checkout."
        ) from None
