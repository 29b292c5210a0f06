"""A server's answer as a tool's result."""

import asyncio
import base64
import json

from mcp import types

from core.extensions.foreign import bounded
from core.models.transcript import Image
from core.tools.tool import ToolContext, ToolResult


async def result_of(context: ToolContext, answer: types.CallToolResult) -> ToolResult:
    parts = await asyncio.to_thread(_parts, answer)
    return ToolResult(
        await bounded(context, "\n".join(part for part in parts if isinstance(part, str))),
        is_error=answer.is_error,
        images=[part for part in parts if isinstance(part, Image)],
    )


def _parts(answer: types.CallToolResult) -> list[str | Image]:
    parts = [_part(block) for block in answer.content]
    # Where there is text as well, it is meant to say the same.
    if answer.structured_content is not None and not any(block.type == "text" for block in answer.content):
        parts.append(json.dumps(answer.structured_content, ensure_ascii=False))
    return parts


def _part(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return _image(block.mime_type, block.data)
        case types.ResourceLink():
            return f"[A link to {block.name}: {block.uri}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as text):
            return f"[{text.uri}]\n{text.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            if blob.mime_type and blob.mime_type.startswith("image/"):
                return _image(blob.mime_type, blob.blob)
            return f"[Left out: {blob.uri} is neither text nor an image.]"
        case _:
            return f"[Left out: {block.type}, which is neither text nor an image.]"


def _image(media_type: str, encoded: str) -> str | Image:
    try:
        return Image(media_type, base64.b64decode(encoded))
    except ValueError:
        return "[An image was left out: it isn't valid base64.]"
