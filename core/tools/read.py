"""The `read` tool: a page of a text file, with line numbers, or an image, a PDF or a notebook."""

import asyncio
import hashlib
from codecs import BOM_UTF8
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from core.config.secrets import Secrets
from core.decoding import readable
from core.policy.effects import Effect
from core.tools.documents.display import display
from core.tools.documents.extraction import IMAGE, NOTEBOOK, extract, kind_of
from core.tools.instructions import folder_instructions
from core.tools.showing import clip, first_lines, title
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult

MOST_LINES = 2000
LARGEST_PAGE = 50_000
LONGEST_LINE = 2000
LARGEST_FILE = 20_000_000
BINARY_PROBE = 8000


class ReadArguments(Arguments):
    path: str
    offset: Annotated[int, Field(ge=0)] | None = Field(
        default=None, description="First line, page or cell, from 1."
    )
    limit: Annotated[int, Field(ge=1)] | None = Field(default=None, description="How many.")


async def _prepare(arguments: ReadArguments, context: ToolContext) -> Action:
    place = await context.workspace.resolve(arguments.path)

    async def perform() -> ToolResult:
        content = await context.workspace.read(place, LARGEST_FILE)
        seen = {place.name: hashlib.sha256(content).hexdigest()}
        result = await _as_document(place.name, content, arguments, context)
        result = result or await _as_text(place.name, content, arguments, context)
        notes, noted = ("", {}) if result.is_error else await folder_instructions(context, place)
        return replace(result, text=result.text + notes, seen=seen | noted)

    return Action(title(context, f"Read {place.name}"), perform, path=place.checkout_path)


async def _as_document(
    name: str, content: bytes, arguments: ReadArguments, context: ToolContext
) -> ToolResult | None:
    if not (kind := kind_of(name, content)):
        return None
    first, most = 1 if kind is IMAGE else arguments.offset or 1, min(arguments.limit or kind.most, kind.most)
    found = await extract(context.workspace.host, kind, content, first, most)
    if found.problem and kind is NOTEBOOK:
        # As after a merge conflict, which is mended in the text.
        return None
    text, images = await asyncio.to_thread(display, name, kind, found, first, context.secrets)
    return ToolResult(text, images=images)


async def _as_text(name: str, content: bytes, arguments: ReadArguments, context: ToolContext) -> ToolResult:
    if b"\0" in content[:BINARY_PROBE]:
        text = f"{name} is a binary file of {len(content):,} bytes. Inspect it with a command."
        return ToolResult(text, is_error=True)
    first, most = arguments.offset or 1, min(arguments.limit or MOST_LINES, MOST_LINES)
    return ToolResult(await asyncio.to_thread(page, content, first, most, context.secrets))


def page(content: bytes, first: int, most: int, secrets: Secrets) -> str:
    # Not `splitlines`, which also splits at form feeds and would number lines unlike every other tool.
    text = readable(secrets.redact_bytes(content).removeprefix(BOM_UTF8))
    if not text:
        return "(The file is empty.)"
    total = text.count("\n") + (not text.endswith("\n"))
    if first > total:
        raise ToolError(f"The file ends at line {total}. Use a smaller offset.")
    end = min(first - 1 + most, total)
    wanted = (line.removesuffix("\r") for line in text.split("\n", end)[first - 1 : end])
    numbered = (f"{number}\t{clip(line, LONGEST_LINE)}" for number, line in enumerate(wanted, first))
    shown = first_lines(numbered, most, LARGEST_PAGE)
    if (last := first + len(shown) - 1) < total:
        shown.append(f"[Lines {first}-{last} of {total}. Continue with offset={last + 1}.]")
    return "\n".join(shown)


READ = Tool(
    name="read",
    description=(
        "Read a text file, image, PDF or notebook. Each line of text comes after its number and a tab. "
        "Paths start at the checkout."
    ),
    arguments=ReadArguments,
    effect=Effect.READ,
    prepare=_prepare,
)
