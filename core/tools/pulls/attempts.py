"""What a call set out to do. A crash can leave the checkout and the forge halfway, so it is written down."""

import asyncio
import hashlib
from pathlib import Path

from pydantic import BaseModel

from core.tools.pulls.routes import Route
from core.tools.tool import ToolContext


class Attempt(BaseModel, frozen=True):
    tree: str
    route: Route


def call_key(context: ToolContext) -> str:
    return hashlib.sha256(f"{context.session.id}/{context.call_id}".encode()).hexdigest()[:20]


async def remember(context: ToolContext, attempt: Attempt) -> None:
    await asyncio.to_thread(_write, _path(context), attempt.model_dump_json())


async def recall(context: ToolContext) -> Attempt | None:
    try:
        return Attempt.model_validate_json(await asyncio.to_thread(_path(context).read_bytes))
    except FileNotFoundError:
        return None


def _path(context: ToolContext) -> Path:
    return context.workspace.store.folders.store / f"attempt-{call_key(context)}.json"


def _write(path: Path, text: str) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(text)
    partial.replace(path)
