"""An MCP server over HTTP on loopback, whose tools, health and answers a test controls."""

import asyncio
import itertools
import json

from aiohttp import web

LOOKUP = {
    "name": "lookup",
    "description": "Look a word up.",
    "inputSchema": {"type": "object", "properties": {"$word": {"type": "string"}}, "required": ["$word"]},
}


class McpStandin:
    token = "docs-token-0123456789"

    def __init__(self):
        self.tools = [
            LOOKUP,
            *({"name": name, "inputSchema": {"type": "object"}} for name in ("hang", "erase")),
        ]
        self.calls, self.sessions, self.is_down = [], set(), False
        self._serial = itertools.count()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/mcp", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/mcp"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        if self.is_down:
            return web.Response(status=503)
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return web.Response(status=401)
        message, session = await request.json(), request.headers.get("Mcp-Session-Id")
        if message["method"] == "initialize":
            self.sessions.add(session := f"session-{next(self._serial)}")
        elif session not in self.sessions:
            return web.Response(status=404 if session else 400)
        if "id" not in message:
            return web.Response(status=202)
        result = await self._result(message["method"], message.get("params", {}))
        answer = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        if message.get("params", {}).get("arguments", {}).get("as_events"):
            return web.Response(text=f"data: {json.dumps(answer)}\n\n", content_type="text/event-stream")
        return web.json_response(answer, headers={"Mcp-Session-Id": session})

    async def _result(self, method, params):
        if method == "initialize":
            about = {"name": "docs", "version": "1"}
            return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        if method == "tools/list":
            page = int(params.get("cursor", 0))
            more = {"nextCursor": str(page + 1)} if page + 1 < len(self.tools) else {}
            return {"tools": [self.tools[page]], **more}
        self.calls.append((params["name"], params["arguments"]))
        if params["name"] == "hang":
            await asyncio.Event().wait()
        text = f"Found {params['arguments']['$word']} with {self.token}. " * params["arguments"].get(
            "times", 1
        )
        return {"content": [{"type": "text", "text": text.strip()}]}
