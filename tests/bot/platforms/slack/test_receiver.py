"""What Bolt would do by default, and must not do here."""

import json
import time
from contextlib import asynccontextmanager

import aiohttp
import pytest
from slack_sdk.signature import SignatureVerifier

from bot.api.server import listening
from bot.background import in_background
from bot.platforms.slack import receiver as receiver_module
from bot.platforms.slack.installation import Credentials
from bot.platforms.slack.platform import connect
from bot.platforms.slack.receiver import PATH, SlackReceiver
from core.config.settings import Server, Slack
from tests.standins.slack import SlackStandin
from tests.support import until

EVENT = {"type": "event_callback", "event": {"type": "one_that_nobody_listens_for"}}


@asynccontextmanager
async def receiver_of(slack, stored):
    async def store(payload):
        stored.append(payload)

    credentials = Credentials(slack.bot_token, slack.app_token, slack.signing_secret)
    async with connect(Slack(api_url=slack.api_url), credentials) as link:
        yield SlackReceiver(link.api, credentials, store, lambda: None, expects_other_nodes=False)


async def post(body, *, signed, form=False):
    """Returns the status, the reply and what was stored."""
    stored = []
    headers = {"Content-Type": "application/x-www-form-urlencoded" if form else "application/json"}
    async with (
        SlackStandin() as slack,
        receiver_of(slack, stored) as receiver,
        listening(Server(port=0), receiver.routes) as address,
        aiohttp.ClientSession() as http,
    ):
        slack.fail("auth.test", 503)
        if signed:
            now = str(int(time.time()))
            signature = SignatureVerifier(slack.signing_secret).generate_signature(timestamp=now, body=body)
            headers |= {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": signature}
        async with http.post(address.with_path(PATH), data=body, headers=headers) as response:
            return response.status, await response.text(), stored


async def test_any_event_is_stored_while_auth_test_fails_and_the_environment_asks_for_oauth(monkeypatch):
    monkeypatch.setenv("SLACK_CLIENT_ID", "1.2")
    monkeypatch.setenv("SLACK_CLIENT_SECRET", "unused")

    assert await post(json.dumps(EVENT), signed=True) == (200, "", [EVENT])


@pytest.mark.parametrize(
    ("body", "form", "status"),
    [
        ("ssl_check=1", True, 401),
        ('{"type": "url_verification", "challenge": "abc"}', False, 401),
        ("payload=%7B", True, 400),
        ("[]", False, 400),
        (b"\xff", False, 400),
    ],
)
async def test_an_unsigned_request_stores_nothing_and_is_not_quoted(body, form, status, caplog):
    answered, reply, stored = await post(body, signed=False, form=form)

    assert (answered, stored) == (status, [])
    assert "abc" not in reply + caplog.text
    assert "Traceback" not in caplog.text


async def test_slack_can_verify_the_address():
    status, reply, stored = await post('{"type": "url_verification", "challenge": "abc"}', signed=True)

    assert (status, json.loads(reply), stored) == (200, {"challenge": "abc"}, [])


async def test_an_address_that_fails_is_given_up_for_a_new_one(monkeypatch, caplog):
    monkeypatch.setattr(receiver_module, "PING_SECONDS", 1)
    async with SlackStandin() as slack, receiver_of(slack, []) as receiver:
        tickets, issue = ["expired"], slack.socket_mode.issue_ticket
        monkeypatch.setattr(slack.socket_mode, "issue_ticket", lambda: tickets.pop() if tickets else issue())
        async with in_background([receiver.run]):
            await until(lambda: receiver.connected)

    assert "401" in caplog.text
    assert "Traceback" not in caplog.text
