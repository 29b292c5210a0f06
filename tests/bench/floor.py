"""The floor: a Socket Mode bot with a model and a shell, and no storage, checkout or sandbox."""

import asyncio
import json
import os
import sys

import aiohttp
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse
from slack_sdk.web.async_client import AsyncWebClient

COMMAND = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": COMMAND}}]


async def ask(http, url, messages):
    body = {"model": "scripted", "stream": True, "messages": messages, "tools": TOOLS}
    text, calls = "", []
    headers = {"Authorization": f"Bearer {os.environ['MODEL_KEY']}"}
    async with http.post(f"{url}/chat/completions", json=body, headers=headers) as response:
        async for line in response.content:
            for choice in json.loads(line[6:])["choices"] if line.startswith(b"data: {") else ():
                text += choice["delta"].get("content") or ""
                for part in choice["delta"].get("tool_calls") or ():
                    if part.get("id"):
                        function = {"name": "bash", "arguments": ""}
                        calls.append({"id": part["id"], "type": "function", "function": function})
                    calls[-1]["function"]["arguments"] += part["function"].get("arguments", "")
    return text, calls


async def answer(http, url, request):
    messages = [{"role": "user", "content": request}]
    while True:
        text, calls = await ask(http, url, messages)
        if not calls:
            return text
        messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        for call in calls:
            command = json.loads(call["function"]["arguments"])["command"]
            shell = await asyncio.create_subprocess_exec("bash", "-c", command, stdout=-1, stderr=-2)
            output, _ = await shell.communicate()
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output.decode() or "ok"})


async def serve(slack_url, model_url):
    async with aiohttp.ClientSession() as http:
        web = AsyncWebClient(os.environ["SLACK_BOT_TOKEN"], base_url=slack_url, session=http)

        async def receive(socket, request):
            await socket.send_socket_mode_response(SocketModeResponse(request.envelope_id))
            if (event := request.payload["event"])["type"] == "app_mention":
                text = await answer(http, model_url, event["text"])
                await web.chat_postMessage(channel=event["channel"], thread_ts=event["ts"], text=text)

        socket = SocketModeClient(os.environ["SLACK_APP_TOKEN"], web_client=web)
        socket.socket_mode_request_listeners.append(receive)
        await socket.connect()
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
