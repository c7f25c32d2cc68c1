"""Windows and horizons as people write them: `3600`, `90m`, `1h30m`, `7 days`."""

import math
import re
from datetime import timedelta
from typing import Any

import numpy as np

from dmhant.data.settings import SECONDS_PER_UNIT, UNIT_WORDS
from dmhant.util.errors import ConfigError
from dmhant.util.text import quoted

_SECONDS = {f"{unit}|({UNIT_WORDS[unit]})s?": seconds for unit, seconds in SECONDS_PER_UNIT.items()}
_SECONDS["w|(wk|week)s?"] = 7 * 86_400
_PART = r"(\d+\.?\d*|\.\d+)\s*([^\W\d]+)\s*"


def span_of(value: Any, seconds_per_unit: float | None, name: str) -> float:
    """A number or a duration, in the data's unit. `name` is what messages call it."""
    if isinstance(value, timedelta | np.timedelta64):
        seconds = float(np.timedelta64(value) / np.timedelta64(1, "s"))
    elif re.fullmatch(r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf)", str(value).strip()):
        return _checked(float(value), value, name)
    else:
        seconds = _seconds(str(value).strip(), name)
    if not seconds_per_unit:
        raise ConfigError(
            f"{name} is a duration, {value}, but the run's times are numbers in a unit that it was not told. "
            "Give a number in that unit, or train with data.time_unit, as in data.time_unit=s."
        )
    return _checked(float(seconds / seconds_per_unit), value, name)


def _checked(span: float, value: Any, name: str) -> float:
    if not 0 <= span < math.inf:
        raise ConfigError(f"{name} cannot be negative or infinite; got {value}.")
    return span


def _seconds(text: str, name: str) -> float:
    parts = re.findall(_PART, text) if re.fullmatch(f"({_PART})+", text) else []
    units = [
        next((s for words, s in _SECONDS.items() if re.fullmatch(words, word.lower())), 0)
        for _, word in parts
    ]
    if not parts or not all(units) or any(word == "M" for _, word in parts):  # M may be minutes or months.
        raise ConfigError(
            f"{name} should be a number in the data's unit, or a duration in s, m, h, d or w, such as "
            "90m or 7d; "
            f"got {quoted(text)}."
        )
    return sum(float(number) * unit for (number, _), unit in zip(parts, units, strict=True))
