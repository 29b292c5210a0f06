"""A session's events as server-sent events. The log is the only source, so a stream resumes without gaps."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import structlog
from aiohttp import web

from bot.api.inputs import StreamHeaders, StreamQuery
from bot.api.masking import masked_json
from bot.api.problems import ProblemError
from bot.api.rest.context import RequestContext, unseen
from bot.api.rest.openapi import EVENT_STREAM
from bot.api.rest.operations import PRIVATE, Operations
from bot.api.rest.watches import Watch
from bot.api.serializers import describe_event
from core.sessions import log
from core.sessions.visibility import Unseen
from storage import listings
from storage.database import DatabaseError, Transaction
from storage.work import runs

BATCH = 100
KEEP_ALIVE_SECONDS = 15
_HEADERS = PRIVATE | {"Content-Type": EVENT_STREAM, "X-Accel-Buffering": "no"}

operation = Operations()
logger = structlog.get_logger()


@dataclass(frozen=True)
class _Batch:
    frames: bytes
    through: int
    is_full: bool
    is_last: bool


@operation("GET /v1/sessions/{id}/events", media_type=EVENT_STREAM)
async def stream_events(
    context: RequestContext, query: StreamQuery, headers: StreamHeaders
) -> web.StreamResponse:
    """Stream a session's events, from its start or from `Last-Event-ID`."""
    after = query.after if headers.last_seen is None else headers.last_seen
    await context.database.read(partial(_require_stream, context=context, run_id=query.run_id, after=after))
    response = web.StreamResponse(headers=_HEADERS)
    with context.watches.on(context.id, context.actor.id) as watch, suppress(ConnectionError):
        await response.prepare(context.request)
        try:
            await _follow(context, response, watch, query, after)
        except DatabaseError as error:
            # The headers are out. The client comes back with its last id.
            logger.warning("An event stream was cut off", cause=str(error))
    return response


def _require_stream(tx: Transaction, context: RequestContext, run_id: str | None, after: int) -> None:
    session = context.session(tx)
    if run_id and not ((run := runs.find(tx, run_id)) and run.session_id == session.id):
        raise unseen("run in this session")
    if after > session.last_seq:
        raise ProblemError(
            400, f"This session's last event is {session.last_seq}. Resume from that or an earlier one."
        )


async def _follow(
    context: RequestContext, response: web.StreamResponse, watch: Watch, query: StreamQuery, after: int
) -> None:
    wrote_at = time.monotonic()
    while not context.is_over:
        batch = await context.database.browse(partial(_read, context=context, query=query, after=after))
        if batch.frames or time.monotonic() - wrote_at > KEEP_ALIVE_SECONDS:
            await response.write(batch.frames or b": still here\n\n")
            wrote_at = time.monotonic()
        after = batch.through
        if not batch.is_full:
            if batch.is_last:
                return
            await watch.pause()


def _read(tx: Transaction, context: RequestContext, query: StreamQuery, after: int) -> _Batch:
    try:
        session_id = context.session(tx).id
    except Unseen:
        # It was deleted, or has become private, since the stream began.
        return _Batch(b"", after, is_full=False, is_last=True)
    # Looked at before the events, so that a run's last ones are never left behind.
    run = runs.find(tx, query.run_id) if query.run_id else None
    is_last = not query.follow or bool(run and run.ended_at)
    rows = listings.events(tx, session_id, after, BATCH)
    wanted = (row for row in rows if query.run_id in (None, row.run_id))
    frames = "".join(
        f"id: {event.id}\nevent: {event.type}\ndata: {_one_line(masked_json(event))}\n\n"
        for row in wanted
        if (event := describe_event(session_id, log.entry_of(row)))
    )
    return _Batch(frames.encode(), rows[-1].seq if rows else after, len(rows) == BATCH, is_last)


def _one_line(json: str) -> str:
    """Clients that read with `splitlines` would break a frame at these too."""
    return json.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
