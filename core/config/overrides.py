"""Settings from variables and flags, which come before the file's."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import ErrorDetails

from core.config.files import DEEPEST_KEY
from core.errors import ConfigError

PREFIX = "THREADSMITH_"


@dataclass(frozen=True)
class Override:
    source: str
    keys: Sequence[str]
    value: object

    def causes(self, error: ErrorDetails) -> bool:
        place, keys = [_loose(str(part)) for part in error["loc"]], [_loose(key) for key in self.keys]
        if place[: len(keys)] == keys:
            return True
        return place == keys[: len(place)] and f"key '{keys[len(place)]}'" in _loose(error["msg"])


def overrides_in(variables: Mapping[str, str], flags: Mapping[str, object]) -> Iterator[Override]:
    for name, text in variables.items():
        # Without a double underscore it is no setting: THREADSMITH_TOKEN belongs to clients.
        if name.upper().startswith(PREFIX) and "__" in name:
            yield Override(name, name[len(PREFIX) :].split("__", DEEPEST_KEY), _parse_variable(name, text))
    for key, value in flags.items():
        if value is not None:
            yield Override("The command line", key.split("."), value)


def assign(table: dict[str, Any], keys: Sequence[str], value: object) -> None:
    key = next((known for known in table if _loose(known) == _loose(keys[0])), keys[0])
    if len(keys) == 1:
        table[key] = value
        return
    if not isinstance(table.get(key), dict):
        table[key] = {}
    assign(table[key], keys[1:], value)


def _parse_variable(name: str, text: str) -> object:
    if not text.startswith(("[", "{")):
        return text
    try:
        return json.loads(text)
    except ValueError as error:
        raise ConfigError(f"{name} is not valid JSON: {error}.") from None
    except RecursionError:
        raise ConfigError(f"{name} nests its values too deeply.") from None


def _loose(key: str) -> str:
    """A variable's name can't spell the dash or dot in a project's."""
    return key.lower().replace("-", "_").replace(".", "_")
