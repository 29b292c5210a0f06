"""What `search` and `glob` have in common."""

import os
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from core.sandbox.processes import Process, Stop
from core.tools.showing import first_lines
from core.tools.tool import ToolContext, ToolError, ToolResult
from core.workspace.files import Place

LARGEST_RESULT = 20_000

Pattern = Annotated[str, Field(min_length=1, max_length=2000)]


def refuse_nul(pattern: str) -> None:
    if "\0" in pattern:
        raise ToolError("A pattern can't hold a NUL character.")


def records(context: ToolContext, process: Process) -> bytes:
    """The output, whose last record may be incomplete if the process was stopped."""
    if process.code and not process.stop:
        raise ToolError(context.secrets.redact(f"That didn't work: {process.complaint}. Check the pattern."))
    return process.stdout


def beside(start: Place, path: bytes) -> Place:
    return Place(start.area, tuple(os.fsdecode(path).split("/")))


def report(lines: Sequence[str], most: int, stop: Stop | None, nothing: str) -> ToolResult:
    shown = first_lines(lines, most, LARGEST_RESULT)
    if stop is Stop.TIME:
        shown.append("[It ran out of time, so there may be more. Narrow the pattern or the path.]")
    elif stop or len(shown) < len(lines):
        total = f"more than {len(lines):,}" if stop else f"{len(lines):,}"
        shown.append(f"[{len(shown)} of {total} shown. Narrow the pattern or the path.]")
    return ToolResult(
        "\n".join(shown) or f"{nothing} Ignored files are skipped unless `path` names their folder."
    )
