"""Starts a run or picks one up, and follows it. Ctrl-C stops only what this command asked for."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from bot.api.client import ApiClient, StartedRun, checked, open_client
from bot.api.connection import ClientError, Rejected
from bot.api.inputs import NewRun, RunListing
from bot.api.payloads import Run
from bot.cli.remote import screen
from bot.cli.remote.following import Follower, Manner
from bot.cli.remote.keyboard import open_keyboard
from bot.cli.remote.running import PATIENCE_SECONDS, STOP_SECONDS, Exit


async def ask(fields: Mapping[str, object], manner: Manner, *, continues: bool) -> Exit:
    request = checked(NewRun, fields)
    async with open_client(PATIENCE_SECONDS) as client:
        if continues and not request.session_id:
            session_id = (await _latest(client, request.project)).session_id
            request = request.model_copy(update={"session_id": session_id})
        # Shielded, because a start that Ctrl-C cut off could leave a run that nobody knows of.
        starting, follower = asyncio.create_task(client.start(request)), None
        with open_keyboard() as keyboard:
            try:
                started = await asyncio.shield(starting)
                _announce(started, manner)
                follower = Follower(client, manner, keyboard, started.run)
                return await follower.follow(started)
            except asyncio.CancelledError:
                _take_interrupt()
        screen.tell("\nStopping the run. Press Ctrl-C again to leave without waiting.")
        await _stop(follower or Follower(client, manner, None, (await starting).run))
        return Exit.INTERRUPTED


async def follow(run_id: str | None, manner: Manner) -> Exit:
    async with open_client(PATIENCE_SECONDS) as client:
        run = await client.run(run_id) if run_id else await _latest(client, None)
        with open_keyboard() as keyboard:
            follower = Follower(client, manner, keyboard, run)
            try:
                return await follower.follow(StartedRun(run))
            except asyncio.CancelledError:
                _take_interrupt()
        screen.tell("")
        follower.hint_at_return()
        return Exit.INTERRUPTED


async def _latest(client: ApiClient, project: str | None) -> Run:
    if not (found := (await client.runs(RunListing(mine=True, project=project, limit=1))).items):
        where = f" in {project}" if project else ""
        raise ClientError(f"This token has started no session{where} yet, so there is none to go back to.")
    return found[0]


def _announce(started: StartedRun, manner: Manner) -> None:
    if not manner.is_quiet:
        run, verb = started.run, "Sent to" if started.is_steered else "Started"
        screen.tell(f"{verb} {run.id} in {run.project}, session {run.session_id}.")


def _take_interrupt() -> None:
    """asyncio turns the first Ctrl-C into a cancellation, and the second into KeyboardInterrupt."""
    if task := asyncio.current_task():
        task.uncancel()


async def _stop(follower: Follower) -> None:
    client, run_id = follower.client, follower.run.id
    try:
        async with asyncio.timeout(STOP_SECONDS):
            # It may have ended by itself meanwhile.
            with suppress(Rejected):
                await client.cancel(run_id)
            while not follower.run.has_ended:
                follower.run = await client.run(run_id, wait=STOP_SECONDS)
            await follower.conclude()
    except (TimeoutError, ClientError):
        screen.hint(f"The run may not have stopped. Try `threadsmith cancel {run_id}`.")
