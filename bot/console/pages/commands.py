"""The start form, the message box and every button of a message. `Commands` decides what each does."""

import re
from dataclasses import replace

from aiohttp import web

from bot.chat.commands.command import Pressed
from bot.chat.commands.parsing import AgentRequest
from bot.chat.message import Press
from bot.console.request import SignedInRequest
from core.errors import Refused
from core.sessions.verbs.choices import Choices

_OWN_PAGE = re.compile(r"(/[a-z0-9_]+)+")


async def start(request: SignedInRequest) -> web.Response:
    if (project := request.field("project")) not in request.usable_projects:
        raise Refused("Choose one of the projects that you may use.")
    return await _run(request, None, project)


async def send(request: SignedInRequest) -> web.Response:
    return await _run(request, request.http.match_info["session"], None)


async def press(request: SignedInRequest) -> web.Response:
    name, _, value = request.field("button").partition(" ")
    if name not in list(Press):
        raise Refused("Press one of the buttons.")
    pressed = Pressed(Press(name), value, tuple(request.form.get("option", ())), request.field("text"))
    commands = request.services.commands
    invocation = commands.outside_chat(request.actor, request.visibility)
    message = await request.write(lambda tx: commands.press(tx, pressed, invocation))
    back = "/" if pressed.press is Press.FORGET else request.field("back")
    return await request.answer(back if _OWN_PAGE.fullmatch(back) else "/", message)


async def _run(request: SignedInRequest, session_id: str | None, project: str | None) -> web.Response:
    if not (text := request.field("text")):
        raise Refused("Type a request first.")
    commands = request.services.commands
    invocation = commands.outside_chat(request.actor, request.visibility, session_id, project)
    typed = await commands.read(text, invocation)
    if isinstance(typed, AgentRequest) and not session_id:
        typed = replace(typed, choices=_with_form_options(typed.choices, request))
    outcome = await commands.run(typed, invocation, private=not request.field("shared"))
    session_id = outcome.new_session_id or session_id
    return await request.answer(f"/sessions/{session_id}" if session_id else "/", outcome.message)


def _with_form_options(typed: Choices, request: SignedInRequest) -> Choices:
    """An option in the text wins."""
    names = ("branch", "mode", "model")
    return replace(typed, **{name: getattr(typed, name) or request.field(name) or None for name in names})
