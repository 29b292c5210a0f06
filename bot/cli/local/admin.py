"""`threadsmith login`, `manifest`, `pins` and `audit`."""

import json
import re
from pathlib import Path

import typer

from bot.config import load
from bot.console_links import TERMS, sign_in_link
from bot.hints import with_program_path
from bot.platforms.slack.manifest import manifest
from core.cluster import reloads
from core.config.extensions import tool_name
from core.config.people import CONSOLE_OPERATOR, PERSON
from core.config.section import closest
from core.config.settings import Settings
from core.config.values import quoted
from core.errors import ConfigError
from core.extensions.mcp import pinning
from core.policy.roster import Roster
from core.schedules import editing
from core.sessions.audit import trails
from core.sessions.verbs import channels
from storage.console import keys
from storage.engine.inspection import inspecting
from storage.projects.pins import every


async def login(config: Path | None, revoke_all: bool, person: str | None) -> None:
    settings = (loaded := load(config)).settings
    holder = CONSOLE_OPERATOR if person is None else PERSON + _name_in_people(settings, person)
    async with inspecting(loaded.database_url) as database:
        if revoke_all:
            await database.write(keys.revoke_all)
        link = await database.write(lambda tx: sign_in_link(tx, settings.server, holder))
    typer.echo(link)
    name = Roster(settings).name_of(holder)
    rights = f"acts as {name}, so give it to nobody else" if name else "can see and approve everything"
    typer.echo(f"{TERMS} Whoever opens it {rights}.", err=True)


def _name_in_people(settings: Settings, typed: str) -> str:
    if not settings.people:
        raise ConfigError(
            "The config names no people. Add a table such as [people.ada], and reload the service."
        )
    wanted = typed.strip().casefold().removeprefix("@")
    if wanted in settings.people:
        return wanted
    found = [
        name
        for name, each in settings.people.items()
        if wanted in map(str.casefold, filter(None, (each.email, each.name)))
    ]
    if len(found) != 1:
        guess = found[0] if found else closest(wanted, settings.people)
        raise ConfigError(f"{quoted(typed)} is not a name in [people]; did you mean '{guess}'?")
    return found[0]


def print_manifest(config: Path | None, name: str, command: str, *, http: bool, agent: bool) -> None:
    command = "/" + command.lower().removeprefix("/")
    if not re.fullmatch(r"/[a-z0-9_-]{1,31}", command):
        raise ConfigError("--command takes up to 31 letters, digits, dashes and underscores.")
    if not 0 < len(name) <= 35:
        raise ConfigError("--name takes up to 35 characters.")
    public_url = load(config).settings.server.public_url if http else None
    if http and not public_url:
        raise ConfigError(
            "--http needs server.public_url: the address at which Slack can reach this service."
        )
    typer.echo(json.dumps(manifest(name=name, command=command, public_url=public_url, agent=agent), indent=2))


async def list_pins(config: Path | None) -> None:
    loaded = load(config)
    settings = loaded.settings
    names = [tool_name(name, tool) for name, server in settings.mcp.items() for tool in server.tools]
    if not names:
        typer.echo("No MCP tool is configured. Add [mcp.NAME], with a list of 'tools'.")
        return
    async with inspecting(loaded.database_url) as database:
        known = await database.read(every)
    for name in names:
        if (pin := known.get(name)) and pin.changed:
            command = with_program_path(
                f"`threadsmith pins --accept {name}@{pinning.fingerprint(pin.changed)}`"
            )
            typer.echo(f"withheld {name}\n{pinning.difference(pin)}\nTo accept this: {command}")
        else:
            typer.echo(f"{'pinned' if pin else 'not seen':8} {name}")


async def accept_pin(config: Path | None, wanted: str) -> None:
    async with inspecting(load(config).database_url) as database:
        pin = await database.write(lambda tx: pinning.accept(tx, wanted))
    typer.echo(f"{pinning.difference(pin)}\nAccepted. {pin.tool} is offered from the next run on.")


async def export_audit(config: Path | None, project: str | None, session: str | None) -> bool:
    sessions = broken = 0
    async with inspecting(load(config).database_url) as database:
        for record in await database.read(lambda tx: channels.audit_records(tx, project, session)):
            typer.echo(json.dumps(record))
        for record in [] if session else await database.read(lambda tx: editing.audit_records(tx, project)):
            typer.echo(json.dumps(record))
        for record in [] if session or project else await database.read(reloads.audit_records):
            typer.echo(json.dumps(record))
        async for trail in trails(database, project, session):
            for record in trail.records:
                typer.echo(json.dumps(record))
            sessions += 1
            if trail.broken_at:
                broken += 1
                typer.echo(f"The log of {trail.session_id} was altered at event {trail.broken_at}.", err=True)
    typer.echo(f"Hash chains: {sessions - broken} intact, {broken} broken.", err=True)
    return not broken
