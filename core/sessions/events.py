"""Every fact that a session's log can hold. Stored: add fields with defaults, and rename nothing."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from core.artifacts.events import ArtifactChanged
from core.git.change import Change, LeftOut
from core.git.file_changes import FileChange
from core.git.mirror import Base
from core.models.transcript import Reply, StoredImage, ToolCall
from core.policy.actors import Actor
from core.policy.effects import Intent
from core.policy.grants import Grant
from core.sessions.acceptance_events import AcceptanceEvent, Acceptors
from core.sessions.catalogue import Skill
from core.sessions.context_events import ContextEvent, Source
from core.sessions.hosts import HostAllowed
from core.sessions.needs import Need, Spending
from core.sessions.process_events import ProcessEnded, ProcessStarted
from core.sessions.pull_events import PullEvent
from core.sessions.setup_events import SetupEvent
from core.sessions.shots import DiagramsDrawn, EvidenceKept
from core.sessions.subagent_events import Assignment, SubagentEvent
from core.sessions.turns import TurnBegan, TurnEnded
from core.sessions.verdicts import (
    ChangedTestsAccepted,
    ChecksFinished,
    ChecksStarted,
    Report,
    ReworkRequested,
    Verdict,
)
from storage.work.runs import RunStatus
from storage.work.waits import WaitStatus


class Quotation(BaseModel, frozen=True):
    """Someone else's words that came with a message. They are data, never a request."""

    source: str
    text: str


class Attachment(BaseModel, frozen=True):
    name: str
    """Within the session's inputs folder."""
    media_type: str


class MessageReceived(BaseModel, frozen=True):
    kind: Literal["message"] = "message"
    actor: Actor
    text: str
    quotations: tuple[Quotation, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    caveats: tuple[str, ...] = ()
    """What could not be brought along. Both the agent and the people are told."""
    origin: str | None = None
    """The front end's own name for the message."""
    is_from_button: bool = False


class OrderPlaced(BaseModel, frozen=True):
    """A person asked for one tool call by name. It gets a run of its own, with no model in it."""

    kind: Literal["order_placed"] = "order_placed"
    actor: Actor
    call: ToolCall
    basis: str = ""
    """What they were looking at. If the call would act on just that, their order counts as their approval."""


class RunOpened(BaseModel, frozen=True):
    kind: Literal["run_opened"] = "run_opened"
    requester: Actor
    order: OrderPlaced | None = None


class RunQueued(BaseModel, frozen=True):
    kind: Literal["run_queued"] = "run_queued"


class RunAdmitted(BaseModel, frozen=True):
    kind: Literal["run_admitted"] = "run_admitted"


class Offer(BaseModel, frozen=True):
    key: str
    """Of the change that a push would carry."""
    is_update: bool
    """It would go to a branch that the thread has pushed, or started from."""


class RunEnded(BaseModel, frozen=True):
    kind: Literal["run_ended"] = "run_ended"
    status: RunStatus
    text: str
    """The answer, or why there is none."""
    changes: tuple[FileChange, ...]
    spent: Spending
    stopped_by: Actor | None = None
    was_order: bool = False
    heard_seq: int = 0
    """Messages after this are left for the next run."""
    is_plan: bool = False
    """It was made in plan mode, in a project that allows more."""
    verdict: Verdict | None = None
    checks: Report | None = None
    acceptors: Acceptors | None = None
    """Set when the report has changed tests."""
    offer: Offer | None = None
    """Set when the run left something to push."""
    notes: tuple[str, ...] = ()
    """What the change leaves out, or holds unlisted."""


class InputSetAside(BaseModel, frozen=True):
    kind: Literal["input_set_aside"] = "input_set_aside"
    through_seq: int


class ChoiceChanged(BaseModel, frozen=True):
    kind: Literal["choice_changed"] = "choice_changed"
    actor: Actor
    setting: Literal["mode", "model"]
    value: str


class SessionPrepared(BaseModel, frozen=True):
    kind: Literal["session_prepared"] = "session_prepared"
    branch: str
    commit: str
    instructions: str
    target: str | None = None
    """Set when `commit` is not on a branch of the project's own: the branch that the work is for."""
    merge_base: str | None = None
    skills: tuple[Skill, ...] = ()
    assignment: Assignment | None = None
    """Set in a sub-agent's session."""

    @property
    def base_branch(self) -> str:
        return self.target or self.branch

    @property
    def start(self) -> Change:
        """The checkout as it is first made."""
        fresh = Change.none_on(Base(self.base_branch, self.merge_base or self.commit))
        return fresh.but(tree=self.commit, head=self.commit, branch=self.branch, upstream=(self.commit,))


class SnapshotTaken(BaseModel, frozen=True):
    kind: Literal["snapshot_taken"] = "snapshot_taken"
    tree: str
    change: Change | None = None
    before_run: str | None = None
    """The files as the run found them, moved to the change's base: the run's own change starts here."""


class FilesLeftOut(BaseModel, frozen=True):
    """The agent has been told that these are no part of the change."""

    kind: Literal["files_left_out"] = "files_left_out"
    files: tuple[LeftOut, ...]


class ChangeExplained(BaseModel, frozen=True):
    """The agent and the thread have been told this change's base, and what it leaves out."""

    kind: Literal["change_explained"] = "change_explained"
    change: Change
    passing: tuple[str, ...] = ()
    """Files that only its commits hold."""
    notes: tuple[str, ...] = ()
    """For the run's result."""


class Inherited(BaseModel, frozen=True):
    """A fork's change holds what its source pushed. That branch stays the source's."""

    kind: Literal["inherited"] = "inherited"
    line: str
    base: str
    commit: str
    local: str | None


class Undone(BaseModel, frozen=True):
    kind: Literal["undone"] = "undone"
    tree: str


class CheckoutPutAway(BaseModel, frozen=True):
    kind: Literal["checkout_put_away"] = "checkout_put_away"


class CheckoutRebuilt(BaseModel, frozen=True):
    kind: Literal["checkout_rebuilt"] = "checkout_rebuilt"
    text: str
    snapshot_lost: bool


class OutputSaved(BaseModel, frozen=True):
    kind: Literal["output_saved"] = "output_saved"
    name: str
    sha256: str
    blob: str | None
    """None when the file was past a limit and was left where it is."""


class Noticed(BaseModel, frozen=True):
    """Something for people to know that is no part of the conversation with the model."""

    kind: Literal["noticed"] = "noticed"
    text: str
    passing: bool = False
    """True of the moment only, like a retry."""


class AgentTold(BaseModel, frozen=True):
    """Something that the service tells the model at its next step."""

    kind: Literal["agent_told"] = "agent_told"
    text: str
    images: tuple[StoredImage, ...] = ()


class ModelReplied(BaseModel, frozen=True):
    kind: Literal["model_replied"] = "model_replied"
    reply: Reply
    saw_seq: int
    """How far the log reached when the request was made."""


class CallStarted(BaseModel, frozen=True):
    kind: Literal["call_started"] = "call_started"
    call_id: str
    intent: Intent
    title: str
    allowed_because: str


class Outcome(StrEnum):
    OK = "ok"
    ERROR = "error"
    DENIED = "denied"
    SKIPPED = "skipped"
    INTERRUPTED = "interrupted"


class CallFinished(BaseModel, frozen=True):
    kind: Literal["call_finished"] = "call_finished"
    call_id: str
    outcome: Outcome
    text: str
    seen: dict[str, str] = Field(default_factory=dict)
    for_people: str | None = None
    images: tuple[StoredImage, ...] = ()


class TodoStatus(StrEnum):
    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    DONE = "done"


class Todo(BaseModel, frozen=True):
    text: str
    status: TodoStatus


class TodosChanged(BaseModel, frozen=True):
    kind: Literal["todos_changed"] = "todos_changed"
    items: tuple[Todo, ...]


class Passage(BaseModel, frozen=True):
    """One turn of the model's conversation: its reply, the result of a call, or something it is told."""

    key: str
    text: str = ""
    reply: Reply | None = None
    call: ToolCall | None = None
    is_error: bool = False
    attachments: tuple[Attachment, ...] = ()
    images: tuple[StoredImage, ...] = ()
    words: str = ""
    """What a person said in it."""
    skill: str = ""
    """The arguments with which it loaded a skill."""


class Kept(BaseModel, frozen=True):
    """What outlives the passages that it came from."""

    summary: str = ""
    words: tuple[str, ...] = ()
    skills: dict[str, str] = Field(default_factory=dict)
    todos: tuple[Todo, ...] = ()


class Forked(BaseModel, frozen=True):
    """The session goes on from where another stood. It holds the conversation, so that it can outlive it."""

    kind: Literal["forked"] = "forked"
    actor: Actor
    source: Source
    passages: tuple[Passage, ...]
    kept: Kept
    tree: str | None
    seen: dict[str, str]


class WaitOpened(BaseModel, frozen=True):
    kind: Literal["wait_opened"] = "wait_opened"
    wait_id: str
    need: Need
    requesters: tuple[str, ...]
    expires_at: float
    subagent: str | None = None
    """Set where a parent's log shows the wait of this sub-agent. The parent's own run is not parked by it."""


class WaitReminded(BaseModel, frozen=True):
    kind: Literal["wait_reminded"] = "wait_reminded"
    wait_id: str


class VoteCast(BaseModel, frozen=True):
    kind: Literal["vote_cast"] = "vote_cast"
    wait_id: str
    actor: Actor


class DecisionRefused(BaseModel, frozen=True):
    kind: Literal["decision_refused"] = "decision_refused"
    wait_id: str
    actor: Actor
    reason: str


class WaitSettled(BaseModel, frozen=True):
    kind: Literal["wait_settled"] = "wait_settled"
    wait_id: str
    outcome: WaitStatus
    by: tuple[Actor, ...] = ()
    note: str = ""
    """The answer to a question, or the reason for a denial or withdrawal."""


class GrantChanged(BaseModel, frozen=True):
    kind: Literal["grant_changed"] = "grant_changed"
    grant_id: int
    grant: Grant
    change: Literal["given", "widened", "revoked"]
    actor: Actor


Event = Annotated[
    MessageReceived
    | OrderPlaced
    | RunOpened
    | RunQueued
    | RunAdmitted
    | RunEnded
    | InputSetAside
    | ChoiceChanged
    | SessionPrepared
    | SnapshotTaken
    | FilesLeftOut
    | ChangeExplained
    | Inherited
    | Undone
    | CheckoutPutAway
    | CheckoutRebuilt
    | OutputSaved
    | ArtifactChanged
    | Noticed
    | AgentTold
    | ModelReplied
    | CallStarted
    | CallFinished
    | ChecksStarted
    | ChecksFinished
    | ReworkRequested
    | AcceptanceEvent
    | ChangedTestsAccepted
    | EvidenceKept
    | DiagramsDrawn
    | HostAllowed
    | TurnBegan
    | TurnEnded
    | ProcessStarted
    | ProcessEnded
    | SubagentEvent
    | TodosChanged
    | ContextEvent
    | Forked
    | WaitOpened
    | WaitReminded
    | VoteCast
    | DecisionRefused
    | WaitSettled
    | GrantChanged
    | SetupEvent
    | PullEvent,
    Field(discriminator="kind"),
]
