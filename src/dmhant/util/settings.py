"""The base of all settings: typed, frozen, and with errors that name the key and the fix."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from dmhant.util.errors import ConfigError, suggestion
from dmhant.util.text import quoted, shortened

Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Rate = Annotated[float, Field(ge=0, lt=1)]


def plain_key(key: Any) -> str:
    """A key as typed (`Batch-Size`) in the spelling of the settings (`batch_size`)."""
    return str(key).strip().lower().replace("-", "_")


def _kinds(annotation: Any) -> list[Any]:
    """The plain types that an annotation admits, with `Literal` for a choice of words."""
    if get_origin(annotation) is Literal:
        return [Literal]
    return [kind for inner in get_args(annotation) for kind in _kinds(inner)] or [annotation]


class Settings(BaseModel):
    """A group of settings. Values may come as text, as they do from YAML and the command line."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        tidy = {}
        for typed, value in values.items():
            key = plain_key(typed)
            if key not in cls.model_fields:
                hint = cls._hint(key) or f" Known here: {', '.join(cls.model_fields)}."
                raise ValueError(f"unknown key {quoted(typed)}.{hint}")
            kinds = _kinds(cls.model_fields[key].annotation)
            if isinstance(value, bool) and bool not in kinds:
                raise ValueError(f"{key} cannot be {value}")
            if isinstance(value, str) and Literal in kinds:
                value = value.strip().lower()
            tidy[key] = fspath(value) if isinstance(value, PathLike) else value
        return tidy

    @classmethod
    def _hint(cls, key: str) -> str:
        """The nearest key here, or the same key in a section below."""
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Settings) and key in type(field.default).model_fields:
                return f" Did you mean '{name}.{key}'?"
        return suggestion(key, cls.model_fields)

    @classmethod
    def checked(cls, values: Mapping[str, Any], section: str = "") -> Self:
        """Validate `values`, or raise a `ConfigError` that names the bad keys under `section`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = [_explain(fault, section) for fault in error.errors()[:5]]
            faults += [f"And {error.error_count() - 5:,} more."] * (error.error_count() > 5)
            raise ConfigError("\n".join(faults)) from None


def _explain(fault: Mapping[str, Any], section: str) -> str:
    where = shortened(".".join(str(part) for part in (section, *fault["loc"]) if part != "")) or "config"
    if fault["type"] == "value_error":
        return f"{where}: {shortened(str(fault['ctx']['error']), 700)}"
    return f"{where}: {fault['msg'][0].lower()}{fault['msg'][1:]}; got {quoted(fault['input'])}"
