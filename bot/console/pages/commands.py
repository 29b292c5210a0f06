"""The start form, the message box and every button of a message. `Commands` decides what each does."""

import re
from dataclasses import replace

from aiohttp import web

from bot.chat.commands import skills
from bot.chat.commands.command import Invocation, Pressed
from bot.chat.commands.parsing import AgentRequest
from bot.chat.message import Press
from bot.chat.text import one_line
from bot.console.request import SignedInRequest
from core.errors import Refused
from core.sessions.verbs.choices import Choices

LONGEST_SUMMARY = 150
_OWN_PAGE = re.compile(r"(/[a-z0-9_]+)+")


async def start(request: SignedInRequest) -> web.Response:
    return await _run(request, _in_project(request))


async def send(request: SignedInRequest) -> web.Response:
    return await _run(request, _in_session(request))


async def suggest(request: SignedInRequest) -> web.Response:
    """All that may follow a `!`, in a session or in the box that starts one."""
    invocation = _in_session(request) if "session" in request.http.match_info else _in_project(request)
    await request.read(invocation.session)
    offered = [
        {"name": each.name, "usage": each.usage, "summary": each.summary}
        for each in invocation.subcommands.values()
        if invocation.session_id or not each.needs_thread
    ]
    offered += [
        {"name": each.name, "usage": "", "summary": f"Skill: {one_line(each.description, LONGEST_SUMMARY)}"}
        for each in await skills.by_name(invocation)
    ]
    return web.json_response(offered)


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


def _in_project(request: SignedInRequest) -> Invocation:
    if (project := request.field("project")) not in request.usable_projects:
        raise Refused("Choose one of the projects that you may use.")
    return request.services.commands.outside_chat(request.actor, request.visibility, project=project)


def _in_session(request: SignedInRequest) -> Invocation:
    session_id = request.http.match_info["session"]
    return request.services.commands.outside_chat(request.actor, request.visibility, session_id)


async def _run(request: SignedInRequest, invocation: Invocation) -> web.Response:
    if not ((text := request.field("text")) or request.uploads):
        raise Refused("Type a request first.")
    commands, private = request.services.commands, not request.field("shared")
    typed = await commands.read(text, invocation)
    if isinstance(typed, AgentRequest) and not invocation.session_id:
        typed = replace(typed, choices=_with_form_options(typed.choices, request))
    if request.uploads:
        outcome = await commands.run_with_files(typed, invocation, request.uploads, private=private)
    else:
        outcome = await commands.run(typed, invocation, private=private)
    session_id = outcome.new_session_id or invocation.session_id
    return await request.answer(f"/sessions/{session_id}" if session_id else "/", outcome.message)


def _with_form_options(typed: Choices, request: SignedInRequest) -> Choices:
    """An option in the text wins."""
    names = ("branch", "mode", "model")
    return replace(typed, **{name: getattr(typed, name) or request.field(name) or None for name in names})
