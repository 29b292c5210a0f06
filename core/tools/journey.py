"""The `journey` tool: the project's app, on the files as they are now, and steps against it."""

from typing import Annotated

from pydantic import Field

from core.config.journeys import Steps
from core.journeys.journey import Journey, JourneyResult
from core.models.transcript import Image
from core.policy.effects import Effect
from core.text import without_middle
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult

JOURNEY_SECONDS = 600
QUOTED_LOG = 4000
LONGEST_RESULT = 24_000


class JourneyArguments(Arguments):
    steps: Annotated[Steps, Field(min_length=1)]
    attach: bool = Field(default=False, description="Also post the screenshots in the thread.")


async def _prepare(arguments: JourneyArguments, context: ToolContext) -> Action:
    browser = context.services.settings.browser
    if not (app := context.project.app):
        raise ToolError("This project has no app in the config.")
    steps, workspace = arguments.steps, context.workspace

    async def perform() -> ToolResult:
        journey = Journey(workspace, app, steps, browser, context.secrets, read_only=context.read_only)
        result = await journey.run(JOURNEY_SECONDS)
        pictures = result.findings.pictures
        for name, png in pictures.items() if arguments.attach else ():
            await workspace.write(await workspace.resolve(f"$OUTPUT_DIR/{name}.png"), png)
        images = [Image("image/png", png) for png in pictures.values()]
        return ToolResult(await _text(result, context), is_error=not result.passed, images=images)

    preview = "\n".join([app.run, *(each.model_dump_json(exclude_defaults=True) for each in steps)])
    return Action("Try the app", perform, preview=preview, command=app.run)


async def _text(result: JourneyResult, context: ToolContext) -> str:
    text = result.text(0 if result.passed else QUOTED_LOG)
    if len(text) > LONGEST_RESULT:
        path = await context.workspace.save_log(text)
        text = without_middle(text, LONGEST_RESULT, f"Cut here. All of it is in {path}.")
    names = ", ".join(result.findings.pictures)
    return f"{text}\nScreenshots: {names}." if names else text


JOURNEY = Tool(
    name="journey",
    description=(
        "Start the project's app on your files, take HTTP or browser steps against it until one fails, "
        "and stop it. You get the screenshots, console errors and failed requests."
    ),
    arguments=JourneyArguments,
    effect=Effect.COMMAND,
    prepare=_prepare,
    offered=lambda project: project.app is not None,
)
