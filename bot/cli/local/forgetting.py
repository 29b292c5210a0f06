"""`threadsmith forget`."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import typer

from bot.cli.local.rehearsal import confined
from bot.config import load
from bot.services import standalone_cleanup
from core.config.loading import Config
from core.erasing.forgetting import WHAT_GOES, Forgetting
from core.errors import Refused
from core.policy.actors import OPERATOR
from core.policy.identities import identities_of
from core.sessions.lifecycle import Lifecycle
from storage.database import Transaction

_OPERATOR = OPERATOR.model_copy(update={"admin": True})


def forget(config: Path | None, session: str | None, person: str | None, *, yes: bool) -> bool:
    """False if something is left for the service to finish."""
    if bool(session) == bool(person):
        raise Refused("Give one of --session ID and --person ID.")
    loaded = asyncio.run(confined(load(config)))
    what = asyncio.run(_describe(loaded, session, person))
    if not yes:
        _confirm(f"This erases {what}. It can't be undone.")
    if problems := asyncio.run(_erase(loaded, session, person)):
        typer.echo(
            f"Not all is gone yet: {'; '.join(problems)}. The service finishes it when it can.", err=True
        )
        return False
    others = " Other nodes remove their copies within seconds, or when they start."
    typer.echo(f"Erased {what}.{others if loaded.settings.database.url else ''}")
    return True


def _confirm(warning: str) -> None:
    typer.echo(warning, err=True)
    try:
        is_confirmed = typer.confirm("Go on?", err=True)
    except typer.Abort:
        is_confirmed = False
    if not is_confirmed:
        raise Refused(
            "Nothing was erased." + " To go on without the question, add --yes." * (not sys.stdin.isatty())
        )


async def _describe(config: Config, session: str | None, person: str | None) -> str:
    async with _opened(config) as forgetting:

        def describe(tx: Transaction) -> str:
            if session:
                return f"the session {forgetting.require_erasable(tx, session, _OPERATOR).id}: {WHAT_GOES}"
            return str(forgetting.extent(tx, person or "", _OPERATOR))

        return await forgetting.eraser.database.read(describe)


async def _erase(config: Config, session: str | None, person: str | None) -> list[str]:
    async with _opened(config) as forgetting:
        verb = forgetting.forget_session if session else forgetting.forget_person
        await forgetting.eraser.database.write(lambda tx: verb(tx, session or person or "", _OPERATOR))
        return await forgetting.finish()


@asynccontextmanager
async def _opened(config: Config) -> AsyncIterator[Forgetting]:
    async with standalone_cleanup(config) as cleanup:
        lifecycle, identities = Lifecycle(config.settings, cleanup.jobs), identities_of(config.settings)
        yield Forgetting.of(lifecycle, cleanup.session_lock, cleanup.artifacts, identities)
