"""What `search` and `glob` have in common."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from core.git.finding import Finder
from core.sandbox.processes import Process, Stop
from core.tools.formatting import first_lines
from core.tools.tool import ToolContext, ToolError
from core.workspace.files import Area
from core.workspace.workspace import Workspace

LARGEST_RESULT = 20_000
MOST_FILES = 500
MOST_ALTERNATIVES = 32
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")

Pattern = Annotated[str, Field(min_length=1, max_length=2000)]


def finder(workspace: Workspace, area: Area) -> Finder:
    # A chore has a /tmp of its own, and finds the commands' beside the session's other folders.
    root = workspace.launcher.visible.tmp if area.is_temporary else area.visible
    return Finder(workspace.launcher, workspace.base.commit, root)


def refuse_nul(pattern: str) -> None:
    if "\0" in pattern:
        raise ToolError("A pattern can't hold a NUL character.")


def globs_of(context: ToolContext, pattern: str) -> list[str]:
    """In git's syntax, which has no braces."""
    refuse_nul(pattern)
    negation = "!" if pattern.startswith("!") else ""
    pattern = pattern.removeprefix(negation).removeprefix(f"{context.workspace.checkout_path}/")
    globs = _alternatives(pattern)
    if any(each.startswith(("/", "$OUTPUT_DIR", "$TMPDIR")) or ".." in each.split("/") for each in globs):
        raise ToolError("A pattern can't leave the folder it starts in. Put the folder in `path`.")
    globs = [("./" if "/" in each else "**/") + each for each in globs]
    # A name may be a folder's. But `src/*` asks for one level only.
    below = [f"{each.rstrip('/')}/**" for each in globs if negation or not each.endswith("*")]
    return [negation + each for each in (*globs, *below)]


def _alternatives(pattern: str) -> list[str]:
    done, pending = [], [pattern]
    while pending:
        each = pending.pop()
        if braces := _BRACES.search(each):
            pending += (
                each[: braces.start()] + choice + each[braces.end() :] for choice in braces[1].split(",")
            )
        else:
            done.append(each)
        if len(done) + len(pending) > MOST_ALTERNATIVES:
            raise ToolError(f"The braces make more than {MOST_ALTERNATIVES} patterns. Use fewer.")
    return done


def records(context: ToolContext, process: Process) -> bytes:
    """The output, whose last record may be incomplete if the process was stopped."""
    if process.code and not process.stop:
        raise ToolError(context.secrets.redact(f"That didn't work: {process.complaint}. Check the pattern."))
    return process.stdout


def report(lines: Sequence[str], most: int, stop: Stop | None, nothing: str) -> str:
    shown = first_lines(lines, most, LARGEST_RESULT)
    if stop is Stop.TIME:
        shown.append("[It ran out of time, so there may be more. Narrow the pattern or the path.]")
    elif stop or len(shown) < len(lines):
        total = f"more than {len(lines):,}" if stop else f"{len(lines):,}"
        shown.append(f"[{len(shown)} of {total} shown. Narrow the pattern or the path.]")
    return "\n".join(shown) or f"{nothing} Ignored files are skipped unless `path` names their folder."
