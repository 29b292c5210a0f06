"""A code freeze: while a file holds a reason, no pull request is opened."""

import asyncio
import logging
from pathlib import Path

from pydantic import BaseModel, Field

from core.extensions.api import Call, Context, Plugin, Refusal, Result, Setup, Subcommand, Tool


class Change(BaseModel):
    reason: str = Field(description="Why the code is frozen. Empty to end the freeze.")


def plugin(setup: Setup) -> Plugin:
    if "file" not in setup.options:
        raise Refusal("options.file must say where to keep the freeze")
    file = Path(setup.options["file"])
    file.touch()
    blocked = setup.options.get("blocks", ["pull_request"])

    async def status(_: object, context: Context) -> str:
        reason = await asyncio.to_thread(file.read_text, "utf-8")
        return f"Frozen: {reason}" if reason else "There is no freeze."

    async def change(arguments: Change, context: Context) -> str:
        await asyncio.to_thread(file.write_text, arguments.reason, "utf-8")
        return await status(None, context)

    async def guard(call: Call) -> None:
        if call.tool in blocked and (reason := await asyncio.to_thread(file.read_text, "utf-8")):
            raise Refusal(f"The code is frozen: {reason}")

    async def log(call: Call, result: Result) -> None:
        if call.tool == "set_freeze" and not result.is_error:
            logging.getLogger(__name__).warning("%s changed the freeze. %s", call.context.actor, result.text)

    return Plugin(
        tools=[
            Tool(name="freeze_status", description="Say if the code is frozen.", effect="read", run=status),
            Tool(
                name="set_freeze",
                description="Start or end a code freeze.",
                effect="outside",
                arguments=Change,
                run=change,
            ),
        ],
        subcommands=[Subcommand(name="freeze", summary="Say if the code is frozen.", run=status)],
        before=[guard],
        after=[log],
    )
