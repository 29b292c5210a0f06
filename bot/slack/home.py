"""The Home tab: what waits for a person, their sessions, their usage and their defaults."""

from dataclasses import dataclass

from bot.slack import overview
from bot.slack.directory import Directory
from bot.slack.inbound.errand import Step
from bot.slack.installation import Installation
from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Block, Home
from bot.slack.overview import Listed
from bot.slack.views import blocks, listings
from core.policy.actors import Actor
from core.schedules import summaries
from core.sessions.verbs.decisions import Decisions
from storage.automation import schedules
from storage.chat import defaults
from storage.chat.defaults import Defaults
from storage.database import Database, Transaction

MOST_SCHEDULES = 30


@dataclass(frozen=True)
class HomeTab:
    database: Database
    me: Installation
    directory: Directory
    decisions: Decisions

    async def open(self, user: str) -> Step:
        actor = await self.directory.actor(user)
        waiting = await self.database.read(lambda tx: overview.waiting_for(tx, self.decisions, actor))
        own, used, chosen = await self.database.read(
            lambda tx: (overview.own_sessions(tx, user), overview.own_usage(tx, user), defaults.of(tx, user))
        )
        shown = (
            blocks.header("Waiting for you"),
            *await self._visible(waiting, actor, "Nothing."),
            blocks.header("Your sessions"),
            *await self._visible(
                own, actor, "None yet. Mention me in a channel, or message me, to start one."
            ),
            blocks.header("Your schedules"),
            *await self.database.read(lambda tx: _schedules(tx, user)),
            blocks.header("Your usage"),
            blocks.section(listings.usage_lines(used)),
            blocks.header("Your defaults"),
            *_describe(chosen),
        )
        return lambda tx: parcels.put(tx, f"home/{user}", Home(user=user, blocks=shown))

    async def _visible(self, listed: list[Listed], actor: Actor, otherwise: str) -> list[Block]:
        channels = {each.thread.channel for each in listed if not each.thread.channel.startswith("D")}
        open_to_them = {channel for channel in channels if await self.directory.may_look_into(channel, actor)}
        visible = [
            each
            for each in listed
            if each.thread.channel in open_to_them
            or (each.thread.channel not in channels and each.session.owner == actor.id)
        ]
        return [blocks.section(listings.session_line(self.me, each)) for each in visible] or [
            blocks.section(otherwise)
        ]


def _describe(chosen: Defaults) -> list[Block]:
    rows = [
        f"*Project:* {chosen.project or 'none'}",
        f"*Mode:* {chosen.mode or 'as the project says'}",
        f"*Model:* {chosen.model or 'as the project says'}",
    ]
    hint = "To change them, message me `!use PROJECT`, `!mode NAME` or `!model NAME`. `!help` lists the rest."
    return [blocks.section("\n".join(rows)), blocks.context(hint)]


def _schedules(tx: Transaction, user: str) -> list[Block]:
    own = schedules.near(tx, owner=user)[-MOST_SCHEDULES:]
    shown = [
        blocks.section(
            blocks.safe(summaries.summary(tx, each)) + f" Posts in <#{each.channel}>." * bool(each.channel)
        )
        for each in own
    ]
    return shown or [blocks.section("None. Ask me for one in plain words, or with the cron subcommand.")]
