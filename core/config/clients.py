"""The [clients.*] tables."""

from typing import Annotated

from pydantic import Field, PositiveInt

from core.config.section import Section
from core.config.values import Name, VariableName


class Client(Section):
    token_env: VariableName
    """The variable that holds its bearer token."""
    projects: Annotated[tuple[Name, ...], Field(min_length=1)]
    """The projects that it may use."""
    approver: bool = False
    """Whether it counts as one of those projects' approvers."""
    requests_per_minute: PositiveInt = 600
    """On one node. They may all come at once."""
