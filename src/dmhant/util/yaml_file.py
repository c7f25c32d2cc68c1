"""Reading a YAML file of settings: values stay text, and a file of no sane size is refused at once."""

from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from dmhant.util.errors import ConfigError
from dmhant.util.settings import plain_key
from dmhant.util.text import shortened

NULLS = ("", "~", "null", "Null", "NULL")
MAX_BYTES, MAX_VALUES, MAX_DEPTH = 1_000_000, 20_000, 20


class _TooLarge(Exception):
    pass


class _Loader(yaml.BaseLoader):
    """Leaves values as text for their settings to read (`1e-3`, `007`), and refuses a repeated key."""

    depth = n_values = n_characters = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        is_alias = isinstance(event, yaml.AliasEvent)
        self._count(self.anchors.get(event.anchor) if is_alias else event, self.depth)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def _count(self, item: Any, depth: int) -> None:
        """Hold a new value, or all that an alias repeats, against the limits."""
        content = getattr(item, "value", "")
        self.n_values += 1
        self.n_characters += len(content)
        if depth > MAX_DEPTH:
            raise _TooLarge(f"it is nested more than {MAX_DEPTH} deep")
        if self.n_values > MAX_VALUES or self.n_characters > MAX_BYTES:
            raise _TooLarge(f"with any aliases written out, it has over {MAX_VALUES:,} values or 1 MB")
        if isinstance(item, yaml.CollectionNode):
            for child in chain(*content) if isinstance(item, yaml.MappingNode) else content:
                self._count(child, depth + 1)

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in NULLS else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if plain_key(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(plain_key(key.value))
        return super().construct_mapping(node, deep)


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _TooLarge("it is over 1 MB")
        values = yaml.load(path.read_bytes(), _Loader)
    except _TooLarge as reason:
        raise ConfigError(f"{path} is too large for a file of settings: {reason}.") from None
    except yaml.YAMLError as error:
        fault = shortened(str(error).replace("<byte string>", path.name), 600)
        raise ConfigError(f"{path} is not valid YAML: {fault}") from None
    if not isinstance(values, dict):
        raise ConfigError(f"{path} should hold `key: value` lines.")
    return values
