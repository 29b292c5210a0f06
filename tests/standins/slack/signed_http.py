"""Delivery to the app's request URL."""

import hashlib
import hmac
import json
import time
from urllib.parse import urlencode

import aiohttp

from .delivery import NotAcknowledged

FORM = "application/x-www-form-urlencoded"


class SignedHttp:
    def __init__(self, url, secret):
        self._url, self._secret = url, secret

    async def send(self, delivery):
        content_type, body = _encode(delivery)
        headers = {"Content-Type": content_type} | self._signature(body) | _retry_headers(delivery)
        try:
            async with aiohttp.request("POST", self._url, data=body, headers=headers) as reply:
                text = await reply.text()
        except aiohttp.ClientError:
            raise NotAcknowledged("connection_failed") from None
        if not 200 <= reply.status < 300:
            raise NotAcknowledged("http_error", retry=reply.headers.get("x-slack-no-retry") != "1")
        if not text:
            return None
        return json.loads(text) if reply.content_type == "application/json" else {"text": text}

    def _signature(self, body):
        now = str(int(time.time()))
        digest = hmac.new(self._secret.encode(), f"v0:{now}:".encode() + body, hashlib.sha256).hexdigest()
        return {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={digest}"}


def _encode(delivery):
    match delivery.kind:
        case "events_api":
            return "application/json", json.dumps(delivery.payload).encode()
        case "slash_commands":
            return FORM, urlencode(delivery.payload).encode()
    return FORM, urlencode({"payload": json.dumps(delivery.payload)}).encode()


def _retry_headers(delivery):
    if not delivery.retry:
        return {}
    reason = delivery.failure if delivery.failure in ("http_error", "connection_failed") else "http_timeout"
    return {"X-Slack-Retry-Num": str(delivery.retry), "X-Slack-Retry-Reason": reason}
