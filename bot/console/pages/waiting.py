"""What every open tab asks for now and then, to keep its title and the first page's list true."""

import asyncio

from aiohttp import web

from bot.console import rendering
from bot.console.request import SignedInRequest


async def latest(request: SignedInRequest) -> web.Response:
    shown = {"awaiting": await request.awaiting(), "request": request, "root": request.services.root}
    return web.json_response({"html": await asyncio.to_thread(rendering.render, "waiting.html", shown)})
