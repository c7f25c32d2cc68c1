"""What makes two runs the same run: the sweep store, the tuner and `--resume` all ask here."""

import hashlib
import json
from typing import Any

from dmhant.training.config import flatten
from dmhant.training.settings import Config

# The other `data.*` keys say where the files are and how to read them, which the fingerprint covers.
_DATA_KEYS = {
    "clock",
    "users",
    "split",
    "split_seed",
    "min_length",
    "max_length",
    "candidates",
    "copies",
    "cascade_edges",
    "published",
    "repeat_last",
    "train_share",
    "noise",
}
# These say where a run takes place and what it logs.
_INCIDENTAL: dict[str, Any] = {"device": True, "train": {"threads", "tensorboard", "forecasts"}}


def essentials(config: Config, exclude_defaults: bool = False) -> dict[str, Any]:
    """The nested settings that, with the data's fingerprint, make a run what it is."""
    settings = config.model_dump(mode="json", exclude=_INCIDENTAL, exclude_defaults=exclude_defaults)
    settings["data"] = config.data.model_dump(
        mode="json", include=_DATA_KEYS, exclude_defaults=exclude_defaults
    )
    settings["data"]["repeat_last"] = bool(config.data.repeat_last and config.data.published)
    return {section: values for section, values in settings.items() if values != {}}


def changes(earlier: dict[str, Any], config: Config) -> list[str]:
    """How `config` differs from earlier `essentials`, in words. A key that only one has is no difference."""
    then, now = dict(flatten(earlier)), dict(flatten(essentials(config)))
    return [
        f"{key} was {then[key]} and is now {now[key]}" for key in then if now.get(key, then[key]) != then[key]
    ]


def key_of(*values: Any) -> str:
    """A short hash of values that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
