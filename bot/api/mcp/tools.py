"""The MCP server's tools. None decides an approval or loosens a session's mode, whatever the token may do."""

from dataclasses import dataclass
from typing import Annotated

from mcp.server.mcpserver import Context
from pydantic import Field

from bot.api.client import ApiClient, checked
from bot.api.connection import ClientError
from bot.api.inputs import (
    LARGEST_PAGE,
    LONGEST_WAIT,
    AddedCheck,
    Mode,
    NewRun,
    NewSession,
    RunListQuery,
    Verification,
)
from bot.api.mcp.tasks import Task, Tasks
from bot.api.payloads import Page, Run, Status

USUAL_WAIT = 45
"""Many MCP clients give up on a call after a minute."""
DIFF_PAGE = 40_000
LONGEST_LISTED_ANSWER = 300

RunId = Annotated[str, Field(description="A task's `id`.")]
Project = Annotated[str | None, Field(description="Needed only when the token has several projects.")]
Seconds = Annotated[
    float, Field(ge=0, le=LONGEST_WAIT, description="Seconds to wait for it to end or to need someone.")
]
Checks = Annotated[
    list[AddedCheck] | None, Field(description="Commands that must pass as well as the project's checks.")
]
Editable = Annotated[
    list[str] | None, Field(description="The only files that may change, as .gitignore patterns.")
]
Offered = Annotated[list[str] | None, Field(description="The only tools that the agent gets.")]
MustChange = Annotated[bool, Field(description="The verdict is `failed` unless a file changes.")]


@dataclass(frozen=True)
class Tools:
    client: ApiClient
    tasks: Tasks

    async def run_task(
        self,
        context: Context,
        prompt: str,
        project: Project = None,
        branch: str | None = None,
        mode: Annotated[Mode | None, Field(description="`plan` changes no files.")] = None,
        checks: Checks = None,
        must_change: MustChange = False,
        editable: Editable = None,
        tools: Offered = None,
        wait: Seconds = USUAL_WAIT,
    ) -> Task:
        """Give the coding agent a task, in a new checkout of the project. It sees only the prompt."""
        place = {"project": project, "branch": branch, "mode": mode}
        limits = {"checks": checks, "must_change": must_change, "editable": editable, "tools": tools}
        return await self._start(checked(NewRun, {"prompt": prompt, **place, **limits}), wait, context)

    async def continue_task(
        self,
        context: Context,
        run_id: RunId,
        prompt: str,
        checks: Checks = None,
        must_change: MustChange = False,
        editable: Editable = None,
        tools: Offered = None,
        wait: Seconds = USUAL_WAIT,
    ) -> Task:
        """Follow up in the same checkout, steer a task that is under way, or answer its question.

        It withdraws a pending approval. A task that has ended passes on none of its limits.
        """
        place = {"session_id": (await self.client.run(run_id)).session_id}
        limits = {"checks": checks, "must_change": must_change, "editable": editable, "tools": tools}
        return await self._start(checked(NewRun, {"prompt": prompt, **place, **limits}), wait, context)

    async def wait_for_task(self, context: Context, run_id: RunId, wait: Seconds = USUAL_WAIT) -> Task:
        """Wait until a task ends or needs something new from someone. It goes on when the time is up."""
        return await self.tasks.wait(await self.client.run(run_id), wait, context.report_progress)

    async def get_task(self, run_id: RunId) -> Task:
        """Get a task's status, answer, verdict and check report, at once."""
        return await self.tasks.describe(await self.client.run(run_id))

    async def list_tasks(
        self,
        project: str | None = None,
        status: Status | None = None,
        limit: Annotated[int, Field(ge=1, le=LARGEST_PAGE)] = 10,
        after: Annotated[str | None, Field(description="The `next` of the page before.")] = None,
    ) -> Page[Run]:
        """List tasks, newest first. Long answers and changed tests are cut; get_task has the whole."""
        wanted = {"project": project, "status": status, "limit": limit, "after": after}
        page = await self.client.runs(checked(RunListQuery, wanted))
        return Page[Run](items=list(map(_abridged, page.items)), next=page.next)

    async def get_diff(self, run_id: RunId, offset: Annotated[int, Field(ge=0)] = 0) -> str:
        """Get all that has changed in a task's checkout, follow-ups included, as a git diff."""
        diff = await self.client.diff((await self.client.run(run_id)).session_id)
        if len(diff) > (end := offset + DIFF_PAGE):
            return (
                f"{diff[offset:end]}\n(Cut at {end:,} of {len(diff):,} characters. Go on with offset={end}.)"
            )
        return diff[offset:] or ("The diff ends before that offset." if diff else "Nothing has changed.")

    async def cancel_task(self, context: Context, run_id: RunId) -> Task:
        """Stop a task. Its changes so far are kept."""
        return await self.tasks.wait(await self.client.cancel(run_id), USUAL_WAIT, context.report_progress)

    async def verify_task(
        self,
        context: Context,
        run_id: Annotated[str | None, Field(description="The task whose checkout to check.")] = None,
        project: Project = None,
        branch: Annotated[str | None, Field(description="Instead of run_id: a branch as it is.")] = None,
        checks: Checks = None,
        wait: Seconds = USUAL_WAIT,
    ) -> Task:
        """Have the service run the project's checks, with no model involved, and give their verdict."""
        if run_id and (project or branch):
            raise ClientError("Give either run_id, or project and branch.")
        wanted = checked(Verification, {"checks": checks})
        if run_id:
            session_id = (await self.client.run(run_id)).session_id
        else:
            place = {"project": project, "branch": branch, "title": "Run the checks"}
            session_id = (await self.client.new_session(checked(NewSession, place))).id
        run = await self.client.verify(session_id, wanted)
        return await self.tasks.wait(run, wait, context.report_progress)

    async def _start(self, request: NewRun, wait: float, context: Context) -> Task:
        started = await self.client.start(request)
        try:
            return await self.tasks.wait(
                started.run, wait, context.report_progress, is_steered=started.is_steered
            )
        except ClientError as error:
            raise ClientError(f"The task was started, as {started.run.id}. {error}") from None


def _abridged(run: Run) -> Run:
    if run.changed_tests:
        run = run.model_copy(update={"changed_tests": run.changed_tests.model_copy(update={"tests": []})})
    if not (run.answer and len(run.answer) > LONGEST_LISTED_ANSWER):
        return run
    return run.model_copy(update={"answer": f"{run.answer[:LONGEST_LISTED_ANSWER]}…"})
