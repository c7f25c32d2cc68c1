"""Models, and the table from name to class. Importing this package does not import PyTorch."""

from typing import TYPE_CHECKING, Any

from dmhant.models.registry import MODELS, register, spec_of
from dmhant.models.spec import ModelSettings

if TYPE_CHECKING:
    from dmhant.models.base import Model, SequenceModel

__all__ = ["MODELS", "Model", "ModelSettings", "SequenceModel", "spec_of", "register"]


def __getattr__(name: str) -> Any:
    if name in ("Model", "SequenceModel"):
        from dmhant.models import base

        return getattr(base, name)
    raise AttributeError(f"module 'dmhant.models' has no attribute {name!r}")
