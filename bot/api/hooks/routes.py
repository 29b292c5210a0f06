"""`POST /hooks/{name}`. The answer goes out only after the delivery's transaction has committed."""

import asyncio
from dataclasses import dataclass

import structlog
from aiohttp import web

from bot.api.hooks.placing import Placer
from bot.api.hooks.signatures import Unproven, Verifier, verifier_of
from bot.api.limits import RateLimiter, parse_json, read_body
from bot.api.problems import Problem, answering_problems
from bot.chat import Chat, NoChat
from core.config.hooks import Signature
from core.config.secrets import Secrets
from core.errors import ThreadsmithError
from core.hooks.hook import AcceptedDelivery, Hook, HookResult
from core.hooks.receiving import DeliveryIdentity, HookReceiver, TooManyRuns
from core.hooks.templates import UnfitPayload
from core.sessions.verbs.conversation import Conversation
from storage.automation.hooks import Outcome
from storage.database import Database

DELIVERIES_PER_MINUTE = 600
RENDERED_AT_ONCE = 2
RETRY_SECONDS = 300
_ACCEPTED = (Outcome.STARTED, Outcome.JOINED, Outcome.CONTINUED)

logger = structlog.get_logger()


@dataclass(frozen=True)
class _Door:
    hook: Hook
    verify: Verifier


class HookRoutes:
    def __init__(self, database: Database, conversation: Conversation, chat: Chat, secrets: Secrets) -> None:
        self._database, self._conversation, self._secrets = database, conversation, secrets
        self._placer = Placer(chat)
        settings = conversation.governance.settings
        hooks = [Hook.configured(name, settings) for name in settings.hooks]
        self._doors = {hook.name: _Door(hook, verifier_of(hook, secrets)) for hook in hooks}
        self._limiter, self._rendering = RateLimiter(), asyncio.Semaphore(RENDERED_AT_ONCE)
        for hook in hooks:
            if hook.settings.channel and isinstance(chat, NoChat):
                logger.warning(f"hooks.{hook.name} has a channel, but without Slack its runs get no thread")

    @property
    def routes(self) -> list[web.RouteDef]:
        return [web.post("/hooks/{name}", answering_problems(self._receive))] if self._doors else []

    async def _receive(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        hook, identity = self._authenticate(request, body)
        # Only now, or a stranger could use up the sender's share.
        self._limiter.admit(hook.name, DELIVERIES_PER_MINUTE)
        if hook.settings.signature is Signature.GITHUB and body.startswith(b"payload="):
            raise Problem(400, "This is a form. In GitHub, set the content type to application/json.")
        try:
            result = await self._handle(hook, identity, body, request.headers.get("X-GitHub-Event", ""))
        except ThreadsmithError as error:
            cause = self._secrets.redact(str(error))
            logger.warning("A delivery was turned away", hook=hook.name, cause=cause)
            if isinstance(error, UnfitPayload):
                raise Problem(422, cause) from None
            status = 429 if isinstance(error, TooManyRuns) else 503
            raise Problem(status, cause, {"Retry-After": str(RETRY_SECONDS)}) from None
        answer = {name: getattr(result, name) for name in ("outcome", "detail", "session_id", "run_id")}
        return web.json_response(answer, status=202 if result.outcome in _ACCEPTED else 200)

    def _authenticate(self, request: web.Request, body: bytes) -> tuple[Hook, DeliveryIdentity]:
        if not (door := self._doors.get(request.match_info["name"].lower())):
            raise Problem(404, "There is no such hook. Its name is the NAME of a [hooks.NAME] table.")
        try:
            return door.hook, door.verify(request.headers, body)
        except Unproven as error:
            raise Problem(401, str(error)) from None

    async def _handle(self, hook: Hook, identity: DeliveryIdentity, body: bytes, event: str) -> HookResult:
        async with self._rendering:
            reading = await asyncio.to_thread(lambda: hook.read(parse_json(body), event, self._secrets))
        place = await self._placer.place_for(hook) if isinstance(reading, AcceptedDelivery) else None
        receiver = HookReceiver(self._conversation, hook, place)
        return await self._database.write(lambda tx: receiver.receive(tx, identity, reading))
