"""Attaching the files in $OUTPUT_DIR, as a run ends and once an approver has let one through."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO

from anyio import to_thread

from core.artifacts.service import Artifacts, Label
from core.config.secrets import Secrets
from core.errors import FileError
from core.policy.effects import Effect
from core.sandbox.folder import Folder
from core.screen.findings import Finding, listing
from core.screen.masking import mask
from core.screen.screen import Screen
from core.sessions import requesters, screening
from core.sessions.events import AgentTold, Event, OutputSaved
from core.sessions.history import History
from core.sessions.screening import ATTACH_TOOL
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolResult
from core.workspace import outputs
from core.workspace.workspace import Workspace
from storage.work.runs import Run

MOST_OUTPUTS = 10
LARGEST_KEPT = 25_000_000
TITLE = "Attach the output files"
WITHHELD = "Output files that hold what looks like a secret are not attached:\n{listing}\nTake it out. "


@dataclass(frozen=True)
class OutputAttacher:
    workspace: Workspace
    artifacts: Artifacts
    secrets: Secrets
    history: History

    async def store(self, run: Run) -> AsyncIterator[list[Event]]:
        """Those that are new or changed. One with a finding is not stored, so nothing can hand it out."""
        known, withheld = self.history.outputs, list[Finding]()
        fresh = [file for file in await self.workspace.output_files() if known.get(file.name) != file.sha256]
        for position, file in enumerate(file for file in fresh if file.size):
            blob = None
            if position < MOST_OUTPUTS and file.size <= LARGEST_KEPT:
                content, findings = await to_thread.run_sync(self._screened, file.name)
                if findings:
                    withheld += findings
                    continue
                name = mask(self.secrets.redact(file.name))
                label = Label(run.session_id, f"output/{name}", requesters.starter(run).id, name)
                blob = (await self.artifacts.keep(label, content)).id
            yield [OutputSaved(name=file.name, sha256=file.sha256, blob=blob)]
        if withheld and (news := screening.news_of(self.history, ATTACH_TOOL, TITLE, withheld)):
            yield [*news, AgentTold(text=_warning(withheld))]

    def warning(self, since: float) -> str:
        """About the files written since then, which the agent can still mend. It blocks."""
        findings: list[Finding] = []
        for name in outputs.written_since(self._folder, since)[:MOST_OUTPUTS]:
            with suppress(FileError):
                findings += self._screened(name)[1]
        return _warning(findings) if findings else ""

    def _screened(self, name: str) -> tuple[bytes, list[Finding]]:
        content = self.secrets.redact_bytes(outputs.read_output(self._folder, name, LARGEST_KEPT))
        screen = Screen(self.secrets, self.artifacts.spool_folder)
        findings = screen.file(self.secrets.redact(name), BytesIO(content), is_public=True)
        return content, screening.standing(self.history, ATTACH_TOOL, findings)

    @property
    def _folder(self) -> Folder:
        return Folder(self.workspace.store.folders.output)


def _warning(findings: list[Finding]) -> str:
    return WITHHELD.format(listing=listing(findings)) + screening.NO_DISGUISE


async def _prepare(_: Arguments, context: ToolContext) -> Action:
    attachments = OutputAttacher(
        context.workspace, context.services.artifacts, context.secrets, context.history
    )

    async def perform() -> ToolResult:
        events = [event async for some in attachments.store(context.run) for event in some]
        if any(isinstance(event, OutputSaved) for event in events):
            return ToolResult("The output files are attached.", events=events, for_people="")
        return ToolResult("Nothing was attached: the file has changed or is gone since.", events=events)

    return Action(TITLE, perform)


ATTACH = Tool(
    name=ATTACH_TOOL,
    description="Attach the output files that were let through.",
    arguments=Arguments,
    effect=Effect.READ,
    prepare=_prepare,
    offered=lambda _: False,
    repeatable=True,
)
