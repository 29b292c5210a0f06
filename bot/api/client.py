"""The REST API as the command line and the MCP server use it."""

import asyncio
import re
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx2 as httpx
from pydantic import BaseModel, ValidationError

from bot.api import inputs
from bot.api.connection import ApiConnection, ClientError, Rejected, open_connection
from bot.api.event_payloads import AnyEvent, Event, RunEnded
from bot.api.payloads import Acceptance, Page, Report, Run, Session, Wait

M = TypeVar("M", bound=BaseModel)
LARGEST_EVENT = 20_000_000
RECONNECT_SECONDS = 0.5


@dataclass(frozen=True)
class StartedRun:
    run: Run
    after: int = 0
    """The session's last event before the request."""
    is_steered: bool = False
    """The run was under way already, and may leave the request to its `next_run_id`."""


@dataclass(frozen=True)
class ApiClient:
    connection: ApiConnection

    async def start(self, request: inputs.NewRun) -> StartedRun:
        before = await self.session(request.session_id) if request.session_id else None
        key = {"Idempotency-Key": uuid.uuid4().hex}
        run = await self._call(Run, "POST", "runs", body=request, headers=key)
        return (
            StartedRun(run, before.last_event, run.id == before.latest_run_id) if before else StartedRun(run)
        )

    async def run(self, run_id: str, wait: float = 0) -> Run:
        return await self._call(Run, "GET", f"runs/{_id(run_id)}", query={"wait": wait or None})

    async def runs(self, listing: inputs.RunListQuery) -> Page[Run]:
        return await self._call(Page[Run], "GET", "runs", query=listing.model_dump(exclude_defaults=True))

    async def cancel(self, run_id: str) -> Run:
        return await self._call(Run, "POST", f"runs/{_id(run_id)}/cancel")

    async def diff(self, session_id: str) -> str:
        return (await self.connection.send("GET", f"sessions/{_id(session_id)}/diff")).text

    async def report(self, run: Run) -> Report | None:
        with suppress(Rejected):
            return await self._call(Report, "GET", f"runs/{run.id}/checks") if run.verdict else None
        return None

    async def session(self, session_id: str) -> Session:
        return await self._call(Session, "GET", f"sessions/{_id(session_id)}")

    async def new_session(self, wanted: inputs.NewSession) -> Session:
        return await self._call(Session, "POST", "sessions", body=wanted)

    async def verify(self, session_id: str, wanted: inputs.Verification) -> Run:
        return await self._call(Run, "POST", f"sessions/{_id(session_id)}/checks", body=wanted)

    async def pending_approvals(self) -> list[Wait]:
        return (await self._call(Page[Wait], "GET", "approvals", query={"status": "pending"})).items

    async def decide(self, wait_id: str, decision: inputs.Decision) -> Wait:
        return await self._call(Wait, "POST", f"approvals/{_id(wait_id)}", body=decision)

    async def acceptance(self, run_id: str) -> Acceptance:
        return await self._call(Acceptance, "GET", f"runs/{_id(run_id)}/acceptance")

    async def accept_tests(self, run_id: str, accepting: inputs.Accepting) -> Acceptance:
        return await self._call(Acceptance, "POST", f"runs/{_id(run_id)}/acceptance", body=accepting)

    async def answer(self, wait_id: str, answer: inputs.Answer) -> Wait:
        return await self._call(Wait, "POST", f"questions/{_id(wait_id)}", body=answer)

    async def events(self, run: Run, after: int = 0) -> AsyncGenerator[AnyEvent]:
        """Each of the run's events once, through restarts of the service, until it has ended."""
        while True:
            # A service that stops closes the stream just as the run's end does.
            had_ended, path = run.has_ended, f"sessions/{run.session_id}/events"
            response = await self.connection.send(
                "GET", path, query={"run_id": run.id}, headers={"Last-Event-ID": str(after)}, stream=True
            )
            with suppress(httpx.RequestError):
                async with aclosing(response):
                    async for event in _known_events(response):
                        after = event.id
                        yield event
                        had_ended = had_ended or isinstance(event, RunEnded)
                if had_ended:
                    return
            await asyncio.sleep(RECONNECT_SECONDS)
            run = await self.run(run.id)

    async def _call(self, model: type[M], method: str, path: str, **how: Any) -> M:
        response = await self.connection.send(method, path, **how)
        try:
            return model.model_validate_json(response.content)
        except ValidationError:
            raise self.connection.wrong_service("its reply has another shape") from None


@asynccontextmanager
async def open_client(patience: float) -> AsyncIterator[ApiClient]:
    async with open_connection(patience) as connection:
        yield ApiClient(connection)


def checked(model: type[M], fields: Mapping[str, object]) -> M:
    """The input, or one line on what is wrong with it. A field that is None keeps its default."""
    try:
        return model.model_validate({name: value for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise ClientError(inputs.explain(error, "request")) from None


async def _known_events(response: httpx.Response) -> AsyncIterator[AnyEvent]:
    async for frame in httpx.EventSource(response, LARGEST_EVENT):
        with suppress(ValidationError):
            yield Event.model_validate_json(frame.data).root


def _id(given: str) -> str:
    """It goes into a path, where anything else could name another route."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tidy := given.strip().lower()):
        raise ClientError(f"{given[:64]!r} is no id. One looks like run_0123456789abcdef0123.")
    return tidy
