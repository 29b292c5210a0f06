"""Writes the title, commit message and description of a push that a person ordered."""

import asyncio
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files

from core.agent import budget
from core.agent.change_material import Material
from core.agent.clearance import Cleared
from core.agent.context.summaries import Summary
from core.agent.context.window import room_in, size
from core.agent.extras import Extras
from core.agent.journal import Journal
from core.agent.performing import failure
from core.agent.vetting import Vetter
from core.config.models import fallbacks
from core.config.secrets import Secrets
from core.errors import ThreadsmithError
from core.forges.descriptions import own_description
from core.forges.forges import Forges
from core.forges.inert import without_new_closings
from core.forges.records import IssueState, PullRequest
from core.git.file_changes import ChangeStatus, FileChange
from core.git.snapshots import Store
from core.models.errors import ModelError
from core.models.models import Models
from core.models.transcript import Reply, Request, ToolCall, UserTurn
from core.policy.effects import Effect
from core.policy.policy import Policy
from core.sessions.events import CallFinished, Described, Noticed
from core.sessions.governance import Governance
from core.sessions.history import Step
from core.sessions.lineage import lineage_of
from core.sessions.proposals import LONGEST_BODY, LONGEST_TITLE, description_of, wanted_title
from core.text import headline, some_of
from storage.database import Transaction

PATIENCE_SECONDS = 45
LARGEST_REQUEST = 90_000
LONGEST_MESSAGE = 5000
LONGEST_PLAIN_SUBJECT = 72
LONGEST_PATH = 300
MOST_NAMED_FILES = 3
MOST_LISTED_FILES = 50
WRITING = "Writing the commit message and the description."
PLAIN = "I'm describing this change by its files alone."
LATEST_FILES = "The change has been updated since. It now has these files:"
_SYSTEM = files(__package__).joinpath("describing.md").read_text(encoding="utf-8")
_SKIPS_CI = re.compile(
    r" ?\[(?:(?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]|^skip-checks:.*",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class Words:
    title: str
    message: str
    body: str


@dataclass(frozen=True)
class Describer:
    journal: Journal
    vetter: Vetter
    store: Store
    models: Models
    forges: Forges
    governance: Governance
    secrets: Secrets

    async def complete(self, call: ToolCall, step: Step, policy: Policy) -> ToolCall | Cleared | CallFinished:
        """An order's call with all its arguments. If it will push nothing, its clearance instead."""
        if (title := wanted_title(call)) is None:
            return call
        if not (described := description_of(self.journal.history, call.id)):
            # A rehearsal, so that no model is paid for a push that won't happen. No plugin hears it.
            blank = _with_words(call, title or "Update the branch", "")
            (cleared,) = await replace(self.vetter, extras=Extras()).vet([blank], step, policy)
            if isinstance(cleared, CallFinished):
                return cleared
            if isinstance(cleared, Cleared) and cleared.intent.effect is Effect.READ:
                return cleared
            try:
                described = await self._describe(call.id, self.secrets.redact(title), policy)
            except ThreadsmithError as error:
                return failure(call, error, self.secrets)
        return _with_words(call, described.title, described.body)

    async def _describe(self, call_id: str, title: str, policy: Policy) -> Described:
        history, pull = self.journal.history, await self._pull_request()
        # As the rehearsal has just found it.
        change = self.vetter.workspace.worktree.last
        pushed = lineage_of(history).current
        if pull and pushed and pull.state is IssueState.MERGED:
            change = change.but(since=pushed.unmerged_since(change))
        pull = pull if pull and pull.state is IssueState.OPEN else None
        material = Material(self.store, change, self.secrets, policy.may_read)
        words, notices = await self._plain_words(material), list[Noticed]()
        charges: list[Callable[[Transaction], None]] = []
        if pull and pushed and pushed.tree == change.tree and not (change.commits or change.merging):
            # There is only a new verdict to post, or other people's commits to take in.
            words = replace(words, body="")
        else:
            present = self.secrets.redact(own_description(pull.body)) if pull else ""
            try:
                reply = await self._ask(material, present, title, policy)
                charges.append(partial(Summary("", reply.usage).charge, run_id=self.journal.run.id))
                known = "\n".join([present, *await material.commit_messages()])
                words = read_words(reply, lambda text: _disarmed(self.secrets.redact(text), known))
            except ModelError as error:
                # What the model said before still tells a reviewer more than a list does.
                if earlier := present.partition(LATEST_FILES)[0].strip():
                    words = replace(words, body=f"{earlier}\n\n{LATEST_FILES}\n\n{words.body}")
                notices.append(Noticed(text=self.secrets.redact(f"{PLAIN} {error}")))
        if title:
            words = Words(title, "\n".join([title, *words.message.split("\n")[1:]]), words.body)
        title = headline(words.title, LONGEST_TITLE)
        described = Described(call_id=call_id, title=title, message=words.message, body=words.body)
        await self.journal.record(described, *notices, also=charges)
        return described

    async def _pull_request(self) -> PullRequest | None:
        to, forge = lineage_of(self.journal.history).destination, self.forges.of(self.journal.session.project)
        return await forge.pull_request(to.number) if forge and to and to.number else None

    async def _ask(self, material: Material, present: str, title: str, policy: Policy) -> Reply:
        journal, settings = self.journal, self.governance.settings.models
        if agent := policy.project.agent:
            raise ModelError(f"This project's agent is {agent}, so I have no model to ask.")
        if spent := await journal.read(lambda tx, _: budget.exhausted(tx, self.governance, journal.run)):
            raise ModelError(f"A description costs money, and the run has reached {spent.limit}.")
        model = self.governance.model(journal.session)
        rooms = (room_in(settings[name], size(_SYSTEM)) for name in fallbacks(settings, model))
        shown = await material.write_out(min(LARGEST_REQUEST, *rooms), present, title)
        await journal.record_unless_stopped(Noticed(text=WRITING, passing=True))
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await self.models.complete(model, Request(_SYSTEM, [UserTurn(shown)]), patient=False)
        except TimeoutError:
            raise ModelError(f"The model didn't answer in {PATIENCE_SECONDS} seconds.") from None

    async def _plain_words(self, material: Material) -> Words:
        whole, uncommitted = await material.files(), await material.uncommitted_files()
        title = self._name_files(whole)
        message = f"{self._name_files(uncommitted)}\n\n{self._list_files(uncommitted)}"
        if material.change.merging:
            message = "Merge newer commits"
        elif not uncommitted:
            message = title
        return Words(title, message, self._list_files(whole) or "No files differ from the base.")

    def _name_files(self, changes: Sequence[FileChange]) -> str:
        names = some_of([each.path.rpartition("/")[2] for each in changes], MOST_NAMED_FILES)
        subject = _disarmed(self.secrets.redact(f"Update {names or 'the branch'}"), known="")
        return headline(subject, LONGEST_PLAIN_SUBJECT)

    def _list_files(self, changes: Sequence[FileChange]) -> str:
        lines = [
            f"- `{headline(self.secrets.redact(each.path), LONGEST_PATH).replace('`', chr(39))}`"
            + f" ({each.status})" * (each.status is not ChangeStatus.MODIFIED)
            for each in changes[:MOST_LISTED_FILES]
        ]
        if (more := len(changes) - MOST_LISTED_FILES) > 0:
            lines.append(f"- and {more:,} more")
        return _disarmed("\n".join(lines), known="")


def read_words(reply: Reply, clean: Callable[[str], str]) -> Words:
    if reply.cut_off:
        raise ModelError("The model's output limit cut its description short.")
    # Each part is found after the one before, so that a description may quote these very tags.
    rest = clean(reply.text).rpartition("</pr_description>")[0]
    title, _, rest = rest.partition("</pr_title>")
    message, _, body = rest.partition("</commit_message>")
    words = Words(
        title=title.partition("<pr_title>")[2].strip(),
        message=message.partition("<commit_message>")[2].strip(),
        body=body.partition("<pr_description>")[2].strip(),
    )
    subjects = (words.title, words.message.partition("\n")[0])
    are_lines = all(0 < len(each) <= LONGEST_TITLE and "\n" not in each for each in subjects)
    fits = len(words.message) <= LONGEST_MESSAGE and 0 < len(words.body) <= LONGEST_BODY
    if reply.calls or not (are_lines and fits):
        raise ModelError("The model's answer was not a description that I could use.")
    return words


def _disarmed(text: str, known: str) -> str:
    """Whoever pressed the button agreed to a push, and not to closing an issue or to skipping CI."""
    return without_new_closings(_SKIPS_CI.sub("", text.replace("\0", "")), known)


def _with_words(call: ToolCall, title: str, body: str) -> ToolCall:
    return call.model_copy(update={"arguments": json.dumps({"title": title, "body": body})})
