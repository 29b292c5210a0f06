"""Slack over signed HTTP: events, commands and interactivity all come to one route."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

import structlog
from aiohttp import web
from slack_sdk.signature import SignatureVerifier

from bot.slack.inbound.intake import Intake
from storage.database import DatabaseError

PATH = "/slack/events"

logger = structlog.get_logger()


@dataclass(frozen=True)
class SignedHttp:
    intake: Intake
    signing_secret: str

    async def receive(self, request: web.Request) -> web.Response:
        body = await request.read()
        if not self._is_signed(body, request):
            logger.warning(
                "A request to /slack/events had a wrong or stale signature; check SLACK_SIGNING_SECRET"
            )
            raise web.HTTPUnauthorized(text="The signature is wrong or stale.")
        try:
            payload = _parse(body.decode(), request.content_type)
        except (ValueError, RecursionError):
            raise web.HTTPBadRequest(text="The body is not a Slack payload.") from None
        if payload.get("type") == "url_verification":
            return web.json_response({"challenge": payload.get("challenge")})
        try:
            await self.intake.take(payload)
        except DatabaseError as error:
            logger.error("A delivery could not be stored, so it was not acknowledged", cause=str(error.orig))
            raise web.HTTPServiceUnavailable(text="It could not be stored.") from None
        return web.Response()

    def _is_signed(self, body: bytes, request: web.Request) -> bool:
        try:
            return SignatureVerifier(self.signing_secret).is_valid_request(body, dict(request.headers))
        except (ValueError, TypeError, OverflowError):
            return False


def _parse(body: str, content_type: str) -> dict[str, Any]:
    if content_type != "application/json":
        form = dict(parse_qsl(body))
        if "payload" not in form:
            return form
        body = form["payload"]
    if not isinstance(payload := json.loads(body), dict):
        raise ValueError("not an object")
    return payload
