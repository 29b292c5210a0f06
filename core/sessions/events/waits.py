"""Cards, the decisions on them, and grants."""

from typing import Literal

from core.event import Event
from core.policy.actors import Actor
from core.policy.grants import Grant
from core.screen.findings import Finding
from core.sessions.needs import Need
from storage.work.waits import WaitStatus


class WaitOpened(Event, frozen=True):
    kind: Literal["wait_opened"] = "wait_opened"
    wait_id: str
    need: Need
    requesters: tuple[str, ...]
    expires_at: float
    subagent: str | None = None
    """Set where a parent's log shows the wait of this sub-agent. The parent's own run is not parked by it."""
    project: str | None = None
    """Set beside `subagent` if the wait is that of the companion in this project."""
    aliases: tuple[str, ...] = ()
    """The requesters' other ids, under which a list of approvers may name them."""


class WaitReminded(Event, frozen=True):
    kind: Literal["wait_reminded"] = "wait_reminded"
    wait_id: str


class VoteCast(Event, frozen=True):
    kind: Literal["vote_cast"] = "vote_cast"
    wait_id: str
    actor: Actor


class DecisionRefused(Event, frozen=True):
    kind: Literal["decision_refused"] = "decision_refused"
    wait_id: str
    actor: Actor
    reason: str


class WaitSettled(Event, frozen=True):
    kind: Literal["wait_settled"] = "wait_settled"
    wait_id: str
    outcome: WaitStatus
    by: tuple[Actor, ...] = ()
    note: str = ""
    """The answer to a question, or the reason for a denial or withdrawal."""


class GrantChanged(Event, frozen=True):
    kind: Literal["grant_changed"] = "grant_changed"
    grant_id: int
    grant: Grant
    change: Literal["given", "widened", "revoked"]
    actor: Actor


class SecretsFound(Event, frozen=True):
    """The screen stopped a step. Its card parks nothing: the agent goes on."""

    kind: Literal["secrets_found"] = "secrets_found"
    stop_id: str
    tool: str
    step: str
    findings: tuple[Finding, ...]
    """Those that the card shows, and that can be let through from it."""
    more: int = 0

    @property
    def is_final(self) -> bool:
        return any(each.is_own for each in self.findings)


class SecretsLetThrough(Event, frozen=True):
    kind: Literal["secrets_let_through"] = "secrets_let_through"
    stop_id: str
    tool: str
    step: str
    findings: tuple[Finding, ...]
    actor: Actor
