"""The driver's verbs for people who run commands, press buttons and fill in modals.

Each returns its Delivery, whose `acked` and `response` tell how the app took it.
"""

import contextlib

from . import composer, events, forms
from .api import responses, views
from .block_schema import MODAL
from .blocks import accept_view
from .directory import APP, COMMAND, TEAM, TEAM_DOMAIN
from .errors import Rejection, SlackError
from .objects import View
from .reading import controls
from .wire import message_json
from .workspace import Workspace


class Interacting(Workspace):
    def __init__(self):
        super().__init__()
        self._entries = {}  # what each person has entered in each block, which later clicks carry as state

    async def slash(self, text, user="UALICE", channel="CGENERAL"):
        origin = responses.Origin(user, channel)
        payload = {
            "command": COMMAND,
            "text": composer.wire_text(text),
            "user_id": user,
            "user_name": self.users[user].name.lower(),
            "channel_id": channel,
            "channel_name": self.channels[channel].name,
            "team_id": TEAM,
            "team_domain": TEAM_DOMAIN,
            "api_app_id": APP,
            "is_enterprise_install": "false",
            "response_url": responses.issue_url(self, origin),
            "trigger_id": views.issue_trigger(self, user),
        }
        delivery = await self.courier.send("slash_commands", payload)
        if delivery.response:
            with self._judging_acknowledgement():
                responses.answer(self, origin, delivery.response)
        return delivery

    async def click(self, surface, label, user=None):
        """Press a button of a message or a view: by default as Alice, or as the one person who sees it."""
        for block, button in controls(surface.blocks, "button"):
            if button["text"]["text"] == label:
                return await self.operate(surface, block, button, user=user)
        raise AssertionError(f"no button {label!r} on {surface}")

    async def select(self, surface, option, user=None):
        for block, menu in controls(surface.blocks, "static_select"):
            if forms.find_option(menu, option):
                return await self.operate(surface, block, menu, option, user)
        raise AssertionError(f"no menu with {option!r} on {surface}")

    async def tick(self, surface, *options, user=None):
        [(block, boxes)] = controls(surface.blocks, "checkboxes")
        return await self.operate(surface, block, boxes, options, user)

    async def operate(self, surface, block, control, value=None, user=None):
        user = _actor(surface, user)
        entries = self._entries.setdefault(
            (user, surface.id if isinstance(surface, View) else surface.ts), {}
        )
        if control["type"] == "button":
            action = {key: control[key] for key in ("type", "text", "value", "style") if key in control}
        else:
            action = forms.entry(control, value)
            entries[block["block_id"]] = {control["action_id"]: dict(action)}
        action |= {
            "action_id": control["action_id"],
            "block_id": block["block_id"],
            "action_ts": self.new_ts(),
        }
        place = _in_view(surface) if isinstance(surface, View) else self._in_message(surface, user)
        return await self._interact(
            "block_actions", user, actions=[action], state={"values": entries}, **place
        )

    async def shortcut(self, message, callback_id, user="UALICE"):
        return await self._interact(
            "message_action",
            user,
            callback_id=callback_id,
            action_ts=self.new_ts(),
            message_ts=message.ts,
            message=message_json(self, message),
            channel={"id": message.channel, "name": self.channels[message.channel].name},
            response_url=responses.issue_url(self, responses.Origin(user, message.channel)),
        )

    async def submit_view(self, view, values=None, user=None):
        if not (view.open and "submit" in view.definition):
            raise AssertionError(f"{view} is closed or has no submit button")
        filled = view.wire() | {"state": forms.view_state(view, values or {})}
        delivery = await self._interact("view_submission", _actor(view, user), view=filled, response_urls=[])
        if delivery.acked:
            with self._judging_acknowledgement():
                self._follow_submission(view, delivery.response or {})
        return delivery

    async def open_home(self, user="UALICE"):
        event = {"type": "app_home_opened", "user": user, "channel": self.dm(user), "tab": "home"}
        return await self._send_event(
            event | ({"view": self.homes[user].wire()} if user in self.homes else {})
        )

    async def stop_session(self, thread, user="UALICE"):
        """Press Slack's own Stop, which shows only while the session is processing."""
        if self.statuses.get((thread.channel, thread.ts)) != "processing":
            raise AssertionError(f"Slack shows no Stop under {thread}: its session is not processing")
        event = {"type": "agent_session_stopped", "channel": thread.channel, "thread_ts": thread.ts}
        return await self._send_event(event | {"user": user, "streaming_message_ts": []})

    async def _send_event(self, event):
        return await self.courier.send(
            "events_api", events.callback(self, event | {"event_ts": self.new_ts()})
        )

    async def _interact(self, kind, user, **fields):
        person = self.users[user]
        common = {
            "type": kind,
            "api_app_id": APP,
            "user": {"id": user, "username": person.name.lower(), "team_id": person.team},
            "team": {"id": TEAM, "domain": TEAM_DOMAIN},
            "enterprise": None,
            "is_enterprise_install": False,
            "trigger_id": views.issue_trigger(self, user),
        }
        return await self.courier.send("interactive", common | fields)

    def _in_message(self, message, user):
        container = {"type": "message", "message_ts": message.ts, "channel_id": message.channel}
        container["is_ephemeral"] = bool(message.visible_to)
        if message.thread_ts:
            container["thread_ts"] = message.thread_ts
        # The click may be on a stale copy, but an answer acts on the real message.
        stored = [*self.private_messages, *self.history[message.channel].values()]
        live = next((each for each in stored if each.ts == message.ts), None)
        return {
            "container": container,
            "channel": {"id": message.channel, "name": self.channels[message.channel].name},
            "response_url": responses.issue_url(self, responses.Origin(user, message.channel, live)),
        } | ({} if message.visible_to else {"message": message_json(self, message, all_metadata=True)})

    def _follow_submission(self, view, response):
        view.errors = {}
        match response.get("response_action"):
            case "errors":
                view.errors = response["errors"]
            case "update":
                view.definition, view.hash = accept_view(response["view"], MODAL), self.new_ts()
            case "push":
                views.show_modal(self, view.user, response["view"])
            case _:
                view.open = False
        self.changed()

    @contextlib.contextmanager
    def _judging_acknowledgement(self):
        try:
            yield
        except SlackError as refusal:
            self.rejections.append(Rejection("acknowledgement", refusal.error, refusal.detail))


def _actor(surface, user):
    owner = surface.user if isinstance(surface, View) else surface.visible_to
    if owner and user not in (None, owner):
        raise AssertionError(f"{user} cannot see {surface}")
    return user or owner or "UALICE"


def _in_view(view):
    return {"container": {"type": "view", "view_id": view.id}, "view": view.wire()}
