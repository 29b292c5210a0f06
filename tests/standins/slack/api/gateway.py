"""The way in for every request from the app: the log, ordered faults, tokens, scopes and rates."""

from typing import NamedTuple

from aiohttp import web

from ..errors import Rejection, SlackError
from ..faults import Orders
from . import files, responses
from .arguments import read_arguments, require_scope
from .methods import METHODS

ADDRESSES = ("response_url", "upload", "download")  # can be failed and held like methods


class Call(NamedTuple):
    method: str
    args: dict


class Gateway:
    def __init__(self, slack):
        self._slack = slack
        self.failures, self.holds = Orders(), Orders()
        self.rates = None

    def routes(self):
        return [
            web.route("*", "/api/{method}", self._web_api),
            web.post("/respond/{id}", self._response_url),
            web.post("/upload/{id}", self._upload),
            web.get("/files-pri/{team}-{id}/{name:.*}", self._download),
        ]

    async def _web_api(self, request):
        method, args = request.match_info["method"], await read_arguments(request)
        token = _bearer(request) or args.pop("token", None)
        return await self._serve(request, method, args, lambda: self._call(method, args, token))

    async def _response_url(self, request):
        id, args = request.match_info["id"], await read_arguments(request)
        return await self._serve(request, "response_url", args, lambda: responses.use(self._slack, id, args))

    async def _upload(self, request):
        args = {"file": request.match_info["id"]}
        data = await files.uploaded_bytes(request)
        return await self._serve(request, "upload", args, lambda: files.receive(self._slack, args, data))

    async def _download(self, request):
        args, token = {"file": request.match_info["id"]}, _bearer(request)
        return await self._serve(request, "download", args, lambda: files.download(self._slack, args, token))

    async def _serve(self, request, method, args, act):
        self._slack.calls.append(Call(method, args))
        hold, failure = self.holds.take(method, args), self.failures.take(method, args)
        if hold and not hold.after_effect:
            await hold.keep()
        reply = self._outcome(method, act) if failure in (None, "lost_reply") else _failed(method, failure)
        if hold and hold.after_effect:
            await hold.keep()
        if failure == "lost_reply" and request.transport:
            request.transport.close()
        granted = self._slack.scopes | ({"assistant:write"} if self._slack.agent_app else set())
        reply.headers["x-oauth-scopes"] = ",".join(sorted(granted))
        return reply

    def _outcome(self, method, act):
        try:
            return act()
        except SlackError as refusal:
            self._slack.rejections.append(Rejection(method, refusal.error, refusal.detail))
            explained = {"response_metadata": {"messages": [f"[ERROR] {refusal.detail}"]}}
            return _refused(method, refusal.error, **refusal.fields, **explained)

    def _call(self, name, args, token):
        if name not in METHODS:
            raise SlackError("unknown_method", name)
        self._check_token(name, token)
        if METHODS[name].scope:
            require_scope(self._slack, METHODS[name].scope)
        if seconds := self._wait(name, args):
            self._slack.throttled += 1
            return _throttled(seconds)
        return web.json_response({"ok": True} | METHODS[name].handle(self._slack, args))

    def _check_token(self, method, token):
        if not token:
            raise SlackError("not_authed")
        if token not in (self._slack.bot_token, self._slack.app_token):
            raise SlackError("invalid_auth")
        if (token == self._slack.app_token) != (method == "apps.connections.open"):
            raise SlackError("not_allowed_token_type")

    def _wait(self, method, args):
        if self.rates and method == "chat.postMessage":
            return self.rates.wait_for_post(args.get("channel"))
        tier = METHODS[method].tier
        return self.rates.wait_for_method(method, tier) if self.rates and tier else 0


def _bearer(request):
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token if scheme == "Bearer" else None


def _refused(method, error, **fields):
    status = 400 if method in ADDRESSES else 200
    return web.json_response({"ok": False, "error": error} | fields, status=status)


def _throttled(seconds):
    body = {"ok": False, "error": "ratelimited"}
    return web.json_response(body, status=429, headers={"Retry-After": str(seconds)})


def _failed(method, kind):
    if kind == 429:
        return _throttled(1)
    if isinstance(kind, int):
        return web.Response(status=kind, text="<h1>Server error</h1>", content_type="text/html")
    return _refused(method, kind)
