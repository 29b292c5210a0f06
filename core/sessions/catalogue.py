"""The skills that a session began with. Stored: add fields with defaults, and rename nothing."""

from enum import StrEnum

from pydantic import BaseModel


class Source(StrEnum):
    BUILT_IN = "built in"
    OPERATOR = "operator"
    REPOSITORY = "repository"


class Skill(BaseModel, frozen=True):
    name: str
    description: str
    source: Source
    folder: str
    """Within its source."""
    tree: str = ""
    """In a repository, git's id of that folder."""
