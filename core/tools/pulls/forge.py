"""The `forge` tool: reads pull requests, issues and CI, and posts reviews."""

import asyncio
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from core.forges.client import ForgeClient
from core.forges.records import Remark
from core.policy.effects import Effect
from core.sessions.lineage import lineage_of
from core.sessions.proposals import LONGEST_BODY
from core.tools.pulls import reading
from core.tools.pulls.review import prepare_review
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult

MOST_REMARKS = 50


class LineComment(Arguments):
    path: str = Field(min_length=1, max_length=1000, pattern=r"^[^\n\r`]+$")
    line: PositiveInt = Field(
        description="In the new version of the file. A comment outside the diff goes in the body."
    )
    body: str = Field(min_length=1, max_length=LONGEST_BODY)


class ForgeArguments(Arguments):
    action: Literal["pull_request", "review_comments", "ci", "log", "issue", "issue_comments", "review"]
    number: PositiveInt | None = Field(
        default=None,
        description="Without it, pull_request and issue list the open ones, and the rest use this thread's"
        " pull request.",
    )
    job: PositiveInt | None = Field(default=None, description="For log: an id that ci listed.")
    page: PositiveInt = 1
    offset: NonNegativeInt | None = Field(default=None, description="Where to go on in a text that was cut.")
    body: str = Field("", max_length=LONGEST_BODY, description="For review.")
    comments: tuple[LineComment, ...] = Field((), max_length=MOST_REMARKS, description="For review.")


async def _prepare(arguments: ForgeArguments, context: ToolContext) -> Action:
    forges = context.services.forges
    if not (forge := forges.of(context.session.project)):
        raise ToolError("This project has no forge.")
    if arguments.action == "review":
        if not arguments.body.strip():
            raise ToolError("A review needs a body.")
        remarks = [Remark(each.path, each.line, each.body) for each in arguments.comments]
        return await prepare_review(forge, _pull_number(arguments, context), arguments.body, remarks, context)

    async def perform() -> ToolResult:
        text = await asyncio.to_thread(context.secrets.redact, await _read(forge, arguments, context))
        return ToolResult(reading.window(text, arguments.offset, from_end=arguments.action == "log"))

    subject = f" #{arguments.number}" if arguments.number else ""
    return Action(f"Read {arguments.action.replace('_', ' ')}{subject} on the forge", perform)


async def _read(forge: ForgeClient, arguments: ForgeArguments, context: ToolContext) -> str:
    page = arguments.page
    match arguments.action, arguments.number:
        case "pull_request", None:
            return reading.listing(await forge.pull_requests(page), page, reading.headline)
        case "pull_request", int(number):
            return reading.details(await forge.pull_request(number))
        case "issue", None:
            return reading.listing(await forge.issues(page), page, reading.headline)
        case "issue", int(number):
            return reading.details(await forge.issue(number))
        case "issue_comments", int(number):
            return reading.listing(await forge.issue_comments(number, page), page, reading.comment)
        case "review_comments", _:
            comments = await forge.review_comments(_pull_number(arguments, context), page)
            return reading.listing(comments, page, reading.comment)
        case "ci", _:
            pull = await forge.pull_request(_pull_number(arguments, context))
            return reading.listing(await forge.jobs(pull, page), page, reading.job)
        case "log", _ if arguments.job:
            return await asyncio.to_thread(reading.plain_log, await forge.log(arguments.job))
    raise ToolError(f"{arguments.action} needs {'a job' if arguments.action == 'log' else 'a number'}.")


def _pull_number(arguments: ForgeArguments, context: ToolContext) -> int:
    own = lineage_of(context.history).destination
    if number := arguments.number or (own and own.number):
        return number
    raise ToolError("This thread has no pull request. Give a number.")


FORGE = Tool(
    name="forge",
    description=(
        "Read this project's pull requests, issues, comments, CI results and CI logs. "
        "The action `review` posts comments on a pull request."
    ),
    arguments=ForgeArguments,
    effect=Effect.READ,
    prepare=_prepare,
    offered=lambda project: bool(project.forge and project.forge.has_credentials),
    repeatable=True,
)
