"""The base of every table in the config file."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, model_validator


def closest(word: str, known: Iterable[str]) -> str:
    """The known word that is most like this one."""
    return get_close_matches(word.lower(), list(known), n=1, cutoff=0)[0]


def beside_config(path: str | Path, info: ValidationInfo) -> Path:
    """A relative path starts at the config file, wherever the service was started."""
    folder: Path = info.context["folder"] if info.context else Path.cwd()
    return (folder / Path(path).expanduser()).resolve()


ConfigPath = Annotated[Path, AfterValidator(beside_config)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        for key in table:
            if key.lower() not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; did you mean '{closest(key, cls.model_fields)}'?")
        return {key.lower(): value for key, value in table.items()}
