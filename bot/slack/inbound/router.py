"""Sends each kind of delivery to its handler."""

from dataclasses import dataclass

from bot.slack.home import HomeTab
from bot.slack.inbound.clicks import Clicks
from bot.slack.inbound.deliveries import Click, Form, HomeOpened, Message, NativeStop, Shortcut, SlashCommand
from bot.slack.inbound.errand import Errand, Step
from bot.slack.inbound.messages import Messages
from bot.slack.inbound.openings import Openings


@dataclass(frozen=True)
class Router:
    messages: Messages
    openings: Openings
    clicks: Clicks
    home: HomeTab

    async def handle(self, errand: Errand) -> Step:
        match delivery := errand.delivery:
            case Message():
                return await self.messages.handle(errand, delivery)
            case SlashCommand():
                return await self.openings.slash(errand, delivery)
            case Shortcut():
                return await self.openings.shortcut(delivery)
            case Form() if delivery.wait_id:
                return await self.clicks.denial(delivery, delivery.wait_id)
            case Form():
                return await self.openings.form(errand, delivery)
            case Click():
                return await self.clicks.handle(errand, delivery)
            case NativeStop():
                return await self.clicks.native_stop(delivery)
            case HomeOpened():
                return await self.home.open(delivery.user)
