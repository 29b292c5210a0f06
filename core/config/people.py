"""The [clients.*] tables."""

from pydantic import PositiveInt

from core.config.section import Section
from core.config.values import Name, VariableName


class Client(Section):
    token_env: VariableName
    """The variable that holds its bearer token."""
    projects: tuple[Name, ...]
    """The projects that it may use. With `[]` it can only read the metrics, of all projects."""
    approver: bool = False
    """Whether it counts as one of those projects' approvers."""
    requests_per_minute: PositiveInt = 600
    """On one node. They may all come at once."""
