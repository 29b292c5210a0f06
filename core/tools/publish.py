"""The `publish` tool: gives a file or a folder a link that anyone holding it can open."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO, Annotated

from anyio import to_thread
from pydantic import Field

from core.artifacts import links
from core.artifacts.errors import ArtifactError, explained
from core.artifacts.events import changed
from core.artifacts.media import size_in_words
from core.artifacts.packing import Packed
from core.artifacts.service import Artifacts, Label
from core.policy.effects import Effect
from core.sessions import requesters
from core.tools import publishable
from core.tools.publishable import Publishable
from core.tools.showing import one_line, title
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult
from storage.database import Transaction
from storage.files.artifacts import Artifact, Reach

MOST_LISTED = 40


class PublishArguments(Arguments):
    path: Annotated[str, Field(min_length=1)] = Field(
        description="A file or folder in the checkout or in $OUTPUT_DIR."
    )
    title: Annotated[str, Field(max_length=200)] | None = None


async def _prepare(arguments: PublishArguments, context: ToolContext) -> Action:
    artifacts = context.services.artifacts
    source = await publishable.find(arguments.path, context, artifacts)
    async with _packed(artifacts, source) as (_, shown):
        preview = _preview(artifacts, source, shown, arguments.title)
    label = Label(
        context.session.id,
        origin=f"publish/{context.call_id}",
        owner=requesters.starter(context.run).id,
        name=context.secrets.redact(source.name),
        title=arguments.title and context.secrets.redact(arguments.title),
        path=source.checkout_path,
    )

    async def perform() -> ToolResult:
        async with _packed(artifacts, source) as (spool, packed):
            if packed.sha256 != shown.sha256:
                raise ToolError(f"Nothing was published: {source.shown} has just changed. Ask again.")
            try:
                stored = await artifacts.store(label, spool, packed)
                return await _announce(artifacts, stored, has_thread=bool(context.session.link))
            except ArtifactError as error:
                raise ToolError(f"Nothing was published. {error}") from None

    heading = title(context, f"Publish {source.shown}")
    return Action(heading, perform, preview=preview, basis=shown.sha256, path=source.checkout_path)


@asynccontextmanager
async def _packed(artifacts: Artifacts, source: Publishable) -> AsyncIterator[tuple[IO[bytes], Packed]]:
    with explained():
        spool = artifacts.spool()
        try:
            yield spool, await source.pack(spool)
        finally:
            # Freeing a large file takes a while. Closing it also ends a thread that Stop left copying.
            await to_thread.run_sync(spool.close)


async def _announce(artifacts: Artifacts, artifact: Artifact, *, has_thread: bool) -> ToolResult:
    """The link starts to work in the transaction that records the result."""
    draft = await to_thread.run_sync(artifacts.links.draft, artifact, time.time())
    shown = "on a card in the thread" if has_thread else "among the session's artifacts"
    kept = "attached to the thread" if has_thread else "among the session's artifacts"
    outcome = {
        Reach.SERVICE: f"The link is {draft['link']} and is also {shown}.",
        Reach.BUCKET: f"The link is {shown}.",
        Reach.THREAD: f"This service has no public address, so it is {kept} and has no link.",
    }[draft["reach"]]

    def grant(tx: Transaction) -> None:
        links.grant(tx, artifact, draft)

    return ToolResult(
        f"Published {artifact.name} ({size_in_words(artifact.size)}). {outcome}",
        events=[changed(artifact, "published", artifact.owner)],
        change=grant,
        for_people="",
    )


def _preview(artifacts: Artifacts, source: Publishable, packed: Packed, heading: str | None) -> str:
    reach = artifacts.links.reach
    lines = [f"{one_line(source.name)}, {size_in_words(packed.size)}", f"SHA-256 {packed.sha256}"]
    lines += [f"Title: {one_line(heading)}"] if heading else []
    if reach is Reach.THREAD:
        # The same everywhere: an approval covers these words, and a session may get its thread meanwhile.
        lines.append("It gets no link. It goes among the session's artifacts, and to its thread if any.")
    else:
        as_site = ", as a site" if packed.pages and reach is Reach.SERVICE else ""
        lines.append(f"Anyone who has the link will be able to open it{as_site}.")
    lines += [f"  {one_line(each.name)}, {size_in_words(each.size)}" for each in source.members[:MOST_LISTED]]
    if len(source.members) > MOST_LISTED:
        lines.append(f"  and {len(source.members) - MOST_LISTED:,} more files")
    return "\n".join(lines)


PUBLISH = Tool(
    name="publish",
    description=(
        "Share a file, or a folder as a zip, by a link that anyone holding it can open. A folder with an "
        "index.html becomes a small site; use relative URLs in it. Publish only when asked for a link."
    ),
    arguments=PublishArguments,
    effect=Effect.OUTSIDE,
    prepare=_prepare,
    repeatable=True,
)
