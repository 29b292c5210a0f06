"""What a schedule does, and for whom. Stored: add fields with defaults, and rename nothing."""

from collections.abc import Collection, Iterable

from pydantic import BaseModel

from core.config.schedules import Timing
from core.config.section import closest
from core.errors import Refused
from core.policy.actors import Actor
from core.policy.effects import Effect
from core.policy.grants import Grant
from core.sessions.verbs.conversation import title_of

COMMAND_MARK = "bash:"


class ScheduleDefinition(BaseModel, frozen=True):
    project: str
    channel: str | None
    prompt: str
    timing: Timing
    owner: Actor
    mode: str | None = None
    grants: tuple[Grant, ...] = ()
    granted_by: Actor | None = None
    private: bool = True
    """Whether its sessions are. Where it has a channel, each firing goes by that."""

    @property
    def title(self) -> str:
        return title_of(self.prompt)

    @property
    def allowances(self) -> list[str]:
        return [_allowance(grant) for grant in self.grants]

    def describe(self, now: float) -> str:
        times = [self.timing.time_in_words(each) for each in self.timing.next_times(now)]
        lines = [
            f"{self.timing.in_words()}, in {self.project}: {self.prompt}",
            f"Next: {'; '.join(times) or 'never'}",
        ]
        if self.grants:
            lines.append(f"Without asking, it may use: {', '.join(self.allowances)}")
        return "\n".join(lines)


def read_allowances(names: Iterable[str], outside_tools: Collection[str]) -> tuple[Grant, ...]:
    """Each is `edit`, `bash:PREFIX`, or the name of a tool that acts outside the sandbox."""
    return tuple(_grant(name.strip(), outside_tools) for name in names)


def _grant(name: str, outside_tools: Collection[str]) -> Grant:
    if name.lower().startswith(COMMAND_MARK) and (prefix := name[len(COMMAND_MARK) :].strip()):
        return Grant(effect=Effect.COMMAND, prefix=prefix)
    if name.lower() == "edit":
        return Grant(effect=Effect.EDIT)
    if name.lower() in outside_tools:
        return Grant(effect=Effect.OUTSIDE, prefix=name.lower())
    known = [*outside_tools, "edit", f"{COMMAND_MARK}PREFIX"]
    raise Refused(
        f"A schedule can't be allowed “{name}”. Did you mean {closest(name, known)}? It can have: "
        f"{', '.join(known)}."
    )


def _allowance(grant: Grant) -> str:
    return f"{COMMAND_MARK}{grant.prefix}" if grant.effect is Effect.COMMAND else grant.prefix or "edit"
