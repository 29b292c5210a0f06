"""Who can read a Slack channel, for as few paced calls as will tell."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterable

import structlog
from cachetools import TTLCache

from bot.chat.platform import PlatformRefusal, PlatformUnavailable
from bot.platforms.slack.api import SlackApi
from bot.platforms.slack.installation import Installation
from bot.platforms.slack.payloads import Payload
from bot.platforms.slack.users import SlackUser
from core.policy.actors import ActorKind
from core.policy.audience import Audience

REMEMBERED_SECONDS = 60
MOST_REMEMBERED = 1000
ROSTER_SECONDS, ROSTER_WAIT_SECONDS = 600, 1
LARGE_PAGE, MOST_PAGES = 1000, 1000
# With more of these calls just made, a channel's last answer has to do.
CALM_CALLS = 8
MEMBER, GUEST, NOBODY = "member", "guest", "nobody"
UNNAMED = "unnamed"
"""An organisation that has been invited by email, or that Slack doesn't name."""
_SHARED_WITH = (
    "connected_team_ids",
    "connected_limited_team_ids",
    "pending_connected_team_ids",
    "shared_team_ids",
)

logger = structlog.get_logger()


class Roster:
    """What each person is: MEMBER, GUEST, NOBODY who reads, or the id of their own organisation.

    Asking about each member of a large channel would take an hour, so the workspace is listed once.
    """

    def __init__(self, api: SlackApi, me: Installation) -> None:
        self._api, self._me = api, me
        self._kinds: dict[str, str] = {}
        self._listing: asyncio.Task[None] | None = None
        self._due_at = 0.0

    def note(self, user: SlackUser) -> None:
        standing = user.standing(self._me)
        if user.deleted or (user.is_bot and standing is not ActorKind.OUTSIDER) or user.id == "USLACKBOT":
            self._kinds[user.id] = NOBODY
        elif standing is ActorKind.OUTSIDER:
            self._kinds[user.id] = user.enterprise_id or user.team_id or UNNAMED
        else:
            self._kinds[user.id] = GUEST if standing is ActorKind.GUEST else MEMBER

    def refresh(self) -> None:
        if time.monotonic() >= self._due_at:
            self._due_at, self._listing = math.inf, asyncio.create_task(self._list())

    async def kinds(self, people: Iterable[str]) -> dict[str, str]:
        has_waited, kinds = False, {}
        for person in people:
            if person not in self._kinds and self._listing and not has_waited:
                has_waited = True
                await asyncio.wait([self._listing], timeout=ROSTER_WAIT_SECONDS)
            if person not in self._kinds:
                found = await self._api.read("users.info", urgent=False, user=person)
                self.note(SlackUser.model_validate(found["user"]))
            kinds[person] = self._kinds[person]
        return kinds

    async def _list(self) -> None:
        began, pause = time.monotonic(), ROSTER_SECONDS
        # A token for a whole Enterprise Grid has to name the workspace.
        everyone = self._api.pages(
            "users.list", "members", MOST_PAGES, urgent=False, limit=LARGE_PAGE, team_id=self._me.team_id
        )
        try:
            async for each in everyone:
                if (user := SlackUser.model_validate(each)).deleted:
                    # They may come back as a guest.
                    self._kinds.pop(user.id, None)
                else:
                    self.note(user)
        except (PlatformRefusal, PlatformUnavailable) as error:
            logger.warning("The workspace's people can't be listed, so each is looked up", cause=str(error))
            pause = ROSTER_SECONDS if isinstance(error, PlatformRefusal) else REMEMBERED_SECONDS
        finally:
            now = time.monotonic()
            self._due_at = now + max(pause, 10 * (now - began))


class SlackAudiences:
    def __init__(
        self, api: SlackApi, me: Installation, list_joined: Callable[[str], Awaitable[Payload | None]]
    ) -> None:
        """`list_joined` finds a channel in the list of all the bot's, which many can share."""
        self._api, self._me, self._list_joined = api, me, list_joined
        self.roster = Roster(api, me)
        self._found: TTLCache[str, Audience] = TTLCache(MOST_REMEMBERED, REMEMBERED_SECONDS)

    def note_shared(self, channel_id: str) -> None:
        if (last := self._found.get(channel_id)) and not last.organisations:
            del self._found[channel_id]

    async def find(self, channel_id: str, *, fresh: bool) -> Audience | None:
        last = self._found.pop(channel_id, None) if fresh else self._found.get(channel_id)
        if last and not (fresh or self._is_calm()):
            return last
        self.roster.refresh()
        try:
            described, members = await asyncio.gather(self._describe(channel_id), self._members(channel_id))
        except PlatformRefusal as refusal:
            if refusal.code == "channel_not_found":
                return None
            raise
        kinds = await self.roster.kinds(members)
        is_public = not described.get("is_private", True)
        self._found[channel_id] = Audience(
            channel=channel_id,
            name=described.get("name") or "",
            is_public=is_public,
            members=frozenset(() if is_public else (each for each in members if kinds[each] == MEMBER)),
            guests=frozenset(each for each in members if kinds[each] == GUEST),
            organisations=self._organisations(described, set(kinds.values()) - {MEMBER, GUEST, NOBODY}),
        )
        return self._found[channel_id]

    def _is_calm(self) -> bool:
        methods = ("conversations.info", "conversations.members")
        return all(self._api.pacer.recent_calls(method) < CALM_CALLS for method in methods)

    async def _describe(self, channel_id: str) -> Payload:
        # Only `conversations.info` is sure to name the organisations.
        if not self._is_calm() and (listed := await self._list_joined(channel_id)) and not _is_shared(listed):
            return listed
        described: Payload = (await self._api.read("conversations.info", channel=channel_id))["channel"]
        return described

    async def _members(self, channel_id: str) -> list[str]:
        listing = self._api.pages(
            "conversations.members", "members", MOST_PAGES, channel=channel_id, limit=LARGE_PAGE
        )
        return [each async for each in listing]

    def _organisations(self, described: Payload, of_members: set[str]) -> frozenset[str]:
        if not _is_shared(described):
            return frozenset(of_members)
        named = {each for field in _SHARED_WITH for each in described.get(field) or ()}
        named -= {self._me.team_id, self._me.enterprise_id, *(described.get("internal_team_ids") or ())}
        return frozenset(named | of_members or {UNNAMED})


def _is_shared(described: Payload) -> bool:
    return bool(described.get("is_ext_shared") or described.get("is_pending_ext_shared"))
