"""The driver's ways to see what the bot has done."""

from .workspace import Workspace


class Looking(Workspace):
    def thread(self, root):
        """The root and every reply, whoever wrote them."""
        return [root, *self.thread_of(root.channel, root.thread_ts or root.ts)]

    def replies(self, root):
        return [message for message in self.thread(root)[1:] if message.user == self.bot_user]

    def messages(self, channel="CGENERAL"):
        """The bot's messages at the top level of a channel."""
        return [message for message in self.thread_of(channel, None) if message.user == self.bot_user]

    def ephemerals(self, user):
        return [message for message in self.private_messages if message.visible_to == user]

    def modals(self, user):
        """The modals that are open, with the top one last."""
        return [view for view in self.opened_modals if view.user == user and view.open]

    def home(self, user):
        return self.homes.get(user)

    def session_status(self, root):
        return self.statuses.get((root.channel, root.ts))

    async def wait_for(self, root, text=None, button=None, timeout=30):
        """The bot's latest reply under `root` that contains `text` and has `button`."""
        return await self._wait(lambda: self.replies(root), text, button, timeout, lambda: self.thread(root))

    async def wait_for_message(self, channel="CGENERAL", text=None, button=None, timeout=30):
        return await self._wait(lambda: self.messages(channel), text, button, timeout)

    async def wait_for_ephemeral(self, user, text=None, button=None, timeout=30):
        return await self._wait(lambda: self.ephemerals(user), text, button, timeout)

    async def wait_for_modal(self, user, text=None, timeout=30):
        return await self._wait(lambda: self.modals(user), text, None, timeout)

    async def wait_for_home(self, user, text=None, button=None, timeout=30):
        return await self._wait(
            lambda: [self.homes[user]] if user in self.homes else [], text, button, timeout
        )

    async def _wait(self, candidates, text, button, timeout, shown=None):
        def latest_match():
            return next((each for each in reversed(candidates()) if _matches(each, text, button)), None)

        try:
            return await self.until(latest_match, timeout)
        except TimeoutError:
            lines = [f"nothing with text={text!r} and button={button!r} came in {timeout} s. There is:"]
            lines += [f"  {each}" for each in (shown or candidates)()] or ["  nothing"]
            lines += [f"  {rejection}" for rejection in self.rejections]
            raise AssertionError("\n".join(lines)) from None


def _matches(surface, text, button):
    return (text is None or text in surface.content) and (button is None or button in surface.buttons)
