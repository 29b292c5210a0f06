"""/v1/sessions"""

from aiohttp import web

from bot.api import payloads
from bot.api.describing import describe_run, describe_session
from bot.api.inputs import Listing, NewSession, Verification
from bot.api.payloads import Page
from bot.api.rest import starting
from bot.api.rest.call import Call
from bot.api.rest.operations import Operations, text_response
from core.tools import check
from storage import listings
from storage.database import Transaction

operation = Operations()


@operation("POST /v1/sessions", 201)
async def create_session(call: Call, body: NewSession) -> payloads.Session:
    """Make a session with no run yet, for example to check a branch as it is."""
    return await call.database.write(
        lambda tx: describe_session(tx, starting.new_session(tx, call, body, body.title))
    )


@operation("GET /v1/sessions")
async def list_sessions(call: Call, query: Listing) -> Page[payloads.Session]:
    """List sessions, newest first."""

    def read(tx: Transaction) -> Page[payloads.Session]:
        rows = listings.sessions(tx, call.window(query))
        return Page[payloads.Session](
            items=[describe_session(tx, each) for each in rows.items], next=rows.next
        )

    return await call.database.read(read)


@operation("GET /v1/sessions/{id}")
async def get_session(call: Call) -> payloads.Session:
    """Get a session."""
    return await call.database.read(lambda tx: describe_session(tx, call.session(tx)))


@operation("GET /v1/sessions/{id}/diff", media_type="text/x-diff")
async def get_session_diff(call: Call) -> web.Response:
    """Get the whole change of all its runs, as of its last snapshot."""
    session = await call.database.read(call.session)
    return text_response(await call.verbs.changes.diff(session), "text/x-diff")


@operation("POST /v1/sessions/{id}/checks", 202)
async def verify_session(call: Call, body: Verification) -> payloads.Run:
    """Run the checks on the session's files, in a run with no model in it.

    409 while another run is active.
    """

    def order(tx: Transaction) -> payloads.Run:
        session, wanted = call.session(tx), starting.narrowed(call, body.checks)
        return describe_run(tx, starting.order(tx, call, session, check.NAME, {}, wanted))

    return await call.database.write(order)
