"""`POST /hooks/{name}`. The answer goes out only after the delivery's transaction has committed."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

import structlog
from aiohttp import web

from bot.api.limits import GuessLimiter, RateLimiter, parse_json, read_body
from bot.api.problems import ProblemError, answering_problems
from bot.api.signatures import BadSignature, Verifier, verifier_of
from bot.chat.chat import Chat
from bot.chat.platform import Channel
from core.config.hooks import Signature
from core.config.live import Derived
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.errors import Refused, ThreadsmithError
from core.forges.forges import Forges
from core.hooks.authors import may_write
from core.hooks.github import PullComment
from core.hooks.hook import AcceptedDelivery, Hook, HookResult
from core.hooks.receiving import DeliveryIdentity, HookReceiver, PlaceInThread, TooManyRuns
from core.hooks.templates import UnfitPayload
from core.sessions import log
from core.sessions.events import Noticed
from core.sessions.verbs.conversation import Conversation
from storage.automation.hooks import HookOutcome
from storage.chat import threads
from storage.database import Database, Transaction
from storage.work import sessions
from storage.work.sessions import Session

DELIVERIES_PER_MINUTE = 600
RENDERED_AT_ONCE = 2
RETRY_SECONDS = 300
_ACCEPTED = (HookOutcome.STARTED, HookOutcome.JOINED, HookOutcome.CONTINUED)
# GitHub waits ten seconds for an answer.
CHAT_SECONDS = 6

logger = structlog.get_logger()


@dataclass(frozen=True)
class _HookAndVerifier:
    hook: Hook
    verify: Verifier


class HookRoutes:
    def __init__(
        self, database: Database, conversation: Conversation, chat: Chat, forges: Forges, secrets: Secrets
    ) -> None:
        self._database, self._conversation, self._secrets = database, conversation, secrets
        self._threads, self._forges = HookThreads(chat), forges
        self._hooks = Derived(conversation.governance.settings, secrets, self._configured)
        self._limiter, self._rendering = RateLimiter(), asyncio.Semaphore(RENDERED_AT_ONCE)
        self._guesses = GuessLimiter()

    def _configured(self, settings: Settings, secrets: Secrets) -> dict[str, _HookAndVerifier]:
        hooks = [Hook.configured(name, settings) for name in settings.hooks]
        for hook in hooks:
            if hook.settings.channel and not self._threads.chat.has_chat:
                logger.warning(f"hooks.{hook.name} has a channel, but without Slack its runs get no thread")
        return {hook.name: _HookAndVerifier(hook, verifier_of(hook, secrets)) for hook in hooks}

    @property
    def routes(self) -> list[web.RouteDef]:
        return [web.post("/hooks/{name}", answering_problems(self._receive))]

    async def _receive(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        hook, identity = self._authenticate(request, body)
        # Only now, or a stranger could use up the sender's share.
        self._limiter.admit(hook.name, DELIVERIES_PER_MINUTE)
        if hook.settings.signature is Signature.GITHUB and body.startswith(b"payload="):
            raise ProblemError(400, "This is a form. In GitHub, set the content type to application/json.")
        try:
            result = await self._handle(hook, identity, body, request.headers.get("X-GitHub-Event", ""))
        except ThreadsmithError as error:
            cause = self._secrets.redact(str(error))
            logger.warning("A delivery was turned away", hook=hook.name, cause=cause)
            if isinstance(error, UnfitPayload):
                raise ProblemError(422, cause) from None
            status = 429 if isinstance(error, TooManyRuns) else 503
            raise ProblemError(status, cause, {"Retry-After": str(RETRY_SECONDS)}) from None
        answer = {name: getattr(result, name) for name in ("outcome", "detail", "session_id", "run_id")}
        return web.json_response(answer, status=202 if result.outcome in _ACCEPTED else 200)

    def _authenticate(self, request: web.Request, body: bytes) -> tuple[Hook, DeliveryIdentity]:
        if not (found := self._hooks.value.get(request.match_info["name"].lower())):
            raise ProblemError(404, "There is no such hook. Its name is the NAME of a [hooks.NAME] table.")
        secret = self._secrets.get(found.hook.settings.secret_env) or ""
        try:
            with self._guesses.trying(found.hook.name, len(secret)):
                return found.hook, found.verify(request.headers, body)
        except BadSignature as error:
            raise ProblemError(401, str(error)) from None

    async def _handle(self, hook: Hook, identity: DeliveryIdentity, body: bytes, event: str) -> HookResult:
        async with self._rendering:
            reading = await asyncio.to_thread(lambda: hook.read(parse_json(body), event, self._secrets))
        feedback = reading.feedback if isinstance(reading, AcceptedDelivery) else None
        if isinstance(feedback, PullComment) and not await may_write(
            self._forges.of(hook.project), feedback.author
        ):
            reading = HookResult(HookOutcome.IGNORED, "Its author has no write access.")
        place = await self._threads.place_for(hook) if isinstance(reading, AcceptedDelivery) else None
        receiver = HookReceiver(self._conversation, hook, place)
        return await self._database.write(lambda tx: receiver.receive(tx, identity, reading))


@dataclass(frozen=True)
class HookThreads:
    """Gives a hook's sessions their threads. Few senders try again, so no delivery depends on Slack."""

    chat: Chat
    _last_known: dict[str, Channel] = field(default_factory=dict)

    async def place_for(self, hook: Hook) -> PlaceInThread | None:
        if not (named := hook.settings.channel) or not self.chat.has_chat:
            return None
        try:
            async with asyncio.timeout(CHAT_SECONDS):
                # Others may be waiting for the same look-up, so giving up must not cancel it.
                self._last_known[hook.name] = await asyncio.shield(self.chat.channel(named, hook.project))
        except Refused as refusal:
            self._last_known.pop(hook.name, None)
            return partial(self._go_without_thread, hook, str(refusal))
        except (TimeoutError, ThreadsmithError):
            # The outbox holds the thread until Slack is back.
            if hook.name not in self._last_known:
                return partial(self._go_without_thread, hook, "Slack didn't say whether I can post there.")
        return partial(self._open_thread, hook, self._last_known[hook.name])

    def _open_thread(self, hook: Hook, channel: Channel, tx: Transaction, session: Session) -> str:
        if not threads.of_session(tx, session.id):
            sessions.update(tx, session.id, private=channel.is_private)
            self.chat.open_thread(tx, session.id, channel.id, f"Hook {hook.name}, “{session.title}”")
        return ""

    def _go_without_thread(self, hook: Hook, cause: str, tx: Transaction, session: Session) -> str:
        if threads.of_session(tx, session.id):
            return ""
        problem = f"The {hook.name} hook got no thread in {hook.settings.channel}. {cause}"
        if not session.last_seq:
            # The channel may be a private one.
            sessions.update(tx, session.id, private=True)
            log.append(tx, session.id, None, Noticed(text=problem))
            where = f"Its session, “{session.title}”, goes ahead, and admins can follow it in the console."
            self.chat.tell_admins(tx, session.id, f"{problem} {where}")
            logger.warning(problem, session=session.id)
        return problem
