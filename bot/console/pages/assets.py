"""The style sheet, the script and the icon."""

import asyncio

from aiohttp import web

from bot.console import rendering
from bot.console.visit import Knock
from core.artifacts.media import media_type
from core.sessions.visibility import Unseen


async def send(knock: Knock) -> web.Response:
    name = knock.request.match_info["name"]
    if not (content := (await asyncio.to_thread(rendering.assets)).get(name)):
        raise Unseen("There is no such file.")
    # Pages name them with a hash of their content.
    headers = {"Content-Type": media_type(name), "Cache-Control": "max-age=31536000, immutable"}
    return web.Response(body=content, headers=headers)
