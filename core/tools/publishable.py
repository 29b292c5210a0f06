"""What `publish` can be pointed at: a file, a folder, or one of the session's private artifacts."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import IO

from anyio import to_thread

from core.artifacts import packing, screening
from core.artifacts.packing import Member, Packed
from core.artifacts.service import Artifacts
from core.config.projects import RuleAction
from core.decoding import readable_name
from core.errors import MissingFile
from core.policy.effects import Effect, Intent
from core.policy.rules import matches
from core.sessions.events import RunEnded
from core.tools.tool import ToolContext, ToolError
from core.workspace.files import Place
from core.workspace.walk import resolve_without_links, seen_layout, walk
from storage.files import artifacts as rows

_ARTIFACT_ID = re.compile(r"art_[0-9a-f]{20}")


@dataclass(frozen=True)
class Publishable:
    name: str
    """What it will be downloaded as."""
    shown: str
    checkout_path: str | None
    pack: Callable[[IO[bytes]], Awaitable[Packed]]
    members: Sequence[Member] = ()
    """A folder's files."""


async def find(path: str, context: ToolContext, artifacts: Artifacts) -> Publishable:
    if _ARTIFACT_ID.fullmatch(path):
        return await _stored(path, context, artifacts)
    top = await resolve_without_links(context.workspace, path)
    if top.area.visible == seen_layout(context.workspace).inputs:
        raise ToolError(f"{path} is outside the checkout. Use a path in the checkout or in $OUTPUT_DIR.")
    try:
        members = await to_thread.run_sync(_members, top, context)
    except MissingFile:
        raise ToolError(f"{path} doesn't exist. Give its path from the top of the checkout.") from None
    if not (size := sum(member.size for member in members)):
        raise ToolError(f"{top.name} is empty, so there is nothing to publish.")
    packing.refuse_oversize(top.name, size, artifacts.settings.max_size)
    name = readable_name(top.parts[-1]) if top.parts else context.session.project
    if await context.workspace.is_folder(top):
        pack = partial(packing.pack_folder, members, secrets=context.secrets)
        return Publishable(
            f"{name}.zip", top.name, top.checkout_path, partial(to_thread.run_sync, pack), members
        )
    pack = partial(packing.pack_file, members[0], secrets=context.secrets)
    return Publishable(name, top.name, top.checkout_path, partial(to_thread.run_sync, pack))


def _members(top: Place, context: ToolContext) -> list[Member]:
    members = []
    for found in walk(top):
        place = found.place
        screening.refuse_secret_name(readable_name("/".join(place.parts)))
        if place.checkout_path:
            _refuse_guarded(context, place.checkout_path, top.checkout_path)
        name = readable_name("/".join(place.parts[len(top.parts) :] or place.parts[-1:]))
        opener = partial(place.area.folder.open, place.parts)
        members.append(Member(name, place.name, found.size, found.is_executable, opener))
    return members


def _refuse_guarded(context: ToolContext, path: str, named: str | None) -> None:
    """The gateway judges only the path that was `named`, and knows nothing of the files within."""
    within, judged = (Intent("publish", Effect.OUTSIDE, path=each) for each in (path, named))
    guards = (rule for rule in context.project.rules if rule.action is not RuleAction.ALLOW)
    if not context.may_read(path) or any(
        matches(rule, within) and not matches(rule, judged) for rule in guards
    ):
        raise ToolError(f"{path} can't be published like this: the operator's rules guard it. Leave it out.")


async def _stored(artifact_id: str, context: ToolContext, artifacts: Artifacts) -> Publishable:
    stored, now = await context.database.read(lambda tx: (rows.find(tx, artifact_id), tx.now))
    if not (stored and stored.session_id == context.session.id and stored.is_kept(now)):
        raise ToolError(f"This thread has no artifact {artifact_id}. !artifacts lists those that it has.")
    if stored.reach:
        raise ToolError(f"{stored.name} has been published already. See its card in this thread.")
    screening.refuse_secret_name(stored.name)
    for path in _paths_in_diff(context, stored.origin):
        screening.refuse_secret_name(path)
        _refuse_guarded(context, path, None)
    packing.refuse_oversize(stored.name, stored.size, artifacts.settings.max_size)

    async def pack(spool: IO[bytes]) -> Packed:
        screen = screening.Screen(stored.name, context.secrets)
        async with artifacts.blobs.open(stored.id) as reading:
            async for chunk in reading.chunks():
                await to_thread.run_sync(screen.check, chunk)
                await to_thread.run_sync(spool.write, chunk)
        return await to_thread.run_sync(packing.measure, spool)

    return Publishable(PurePosixPath(stored.name).name, stored.name, None, pack)


def _paths_in_diff(context: ToolContext, origin: str) -> list[str]:
    if not origin.startswith("diff/"):
        return []
    run_id = origin.removeprefix("diff/")
    if run_id == context.run.id:
        return [change["path"] for change in context.run.changes]
    return [change.path for ended in context.history.all(RunEnded, run_id) for change in ended.changes]
