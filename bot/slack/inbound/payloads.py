"""Reads Slack's payloads. None means that it is nothing for us."""

import re
from collections.abc import Mapping
from typing import Any

from bot.slack.inbound.deliveries import (
    Click,
    Delivery,
    Form,
    FormContext,
    HomeOpened,
    Message,
    NativeStop,
    SharedFile,
    Shortcut,
    SlashCommand,
)
from bot.slack.text.inbound import decode, mentioned_users, read_quoted, read_text
from bot.slack.views.blocks import Press

Payload = Mapping[str, Any]
# Edits, link previews, joins and the like have other subtypes.
WRITTEN_BY_A_PERSON = {None, "file_share", "thread_broadcast"}
_BROADCAST = re.compile(r"<!(here|channel|everyone)[|>]")


def read_payload(payload: Payload, bot_user: str) -> tuple[str, Delivery] | None:
    """The delivery, and the key under which any repeat of it is dropped."""
    match payload:
        case {"type": "event_callback", "event": {"type": "message" | "app_mention"} as event}:
            message = read_message(event, event["channel"], bot_user)
            return (message_key(message), message) if message else None
        case {"type": "event_callback", "event": {"type": "app_home_opened", "tab": "home", "user": user}}:
            return f"event/{payload['event_id']}", HomeOpened(user=user)
        case {"type": "event_callback", "event": {"type": "agent_session_stopped"} as event}:
            stop = NativeStop(user=event["user"], channel=event["channel"], thread_ts=event["thread_ts"])
            return f"event/{payload['event_id']}", stop
        case {"command": _, "trigger_id": trigger}:
            return f"trigger/{trigger}", _slash_command(payload)
        case {"type": "block_actions", "channel": {"id": _}, "actions": [action], "trigger_id": trigger}:
            click = _click(payload, action)
            return (f"trigger/{trigger}", click) if click else None
        case {"type": "message_action", "trigger_id": trigger}:
            return f"trigger/{trigger}", _shortcut(payload)
        case {"type": "view_submission", "view": view}:
            return f"form/{view['id']}", _form(payload["user"]["id"], view)
    return None


def message_key(message: Message) -> str:
    return f"message/{message.channel}/{message.ts}"


def read_message(event: Payload, channel: str, bot_user: str) -> Message | None:
    if (
        event.get("bot_id")
        or event.get("subtype") not in WRITTEN_BY_A_PERSON
        or event.get("user") in (None, bot_user)
    ):
        return None
    mentioned = mentioned_users(event) | set(_BROADCAST.findall(event.get("text") or ""))
    addressed = bot_user in mentioned or channel.startswith("D")
    thread_ts = event.get("thread_ts") if event.get("thread_ts") != event["ts"] else None
    if not (addressed or thread_ts):
        return None
    return Message(
        user=event["user"],
        channel=channel,
        ts=event["ts"],
        thread_ts=thread_ts,
        text=read_text(event),
        quotes=tuple(read_quoted(event)),
        files=read_files(event),
        addressed=addressed,
        others=tuple(sorted(mentioned - {bot_user})),
    )


def read_files(message: Payload) -> tuple[SharedFile, ...]:
    """A forwarded message keeps its files in its attachment."""
    holders = [message, *(message.get("attachments") or ())]
    return tuple(
        SharedFile.model_validate({**file, "is_forwarded": holder is not message})
        for holder in holders
        for file in holder.get("files") or ()
    )


def _slash_command(payload: Payload) -> SlashCommand:
    return SlashCommand(
        user=payload["user_id"],
        channel=payload["channel_id"],
        command=payload["command"],
        text=decode(payload.get("text", "")).strip(),
        others=tuple(sorted(mentioned_users(payload))),
        response_url=payload["response_url"],
    )


def _click(payload: Payload, action: Payload) -> Click | None:
    press = action["action_id"].partition(":")[0]
    if press not in list(Press):
        return None
    container = payload.get("container", {})
    return Click(
        user=payload["user"]["id"],
        channel=payload["channel"]["id"],
        thread_ts=container.get("thread_ts") or payload.get("message", {}).get("thread_ts"),
        press=Press(press),
        value=action["value"],
        checked=tuple(
            option["value"] for field in _fields(payload) for option in field.get("selected_options") or ()
        ),
        trigger_id=payload["trigger_id"],
    )


def _shortcut(payload: Payload) -> Shortcut:
    return Shortcut(
        user=payload["user"]["id"],
        channel=payload["channel"]["id"],
        thread_ts=payload["message"].get("thread_ts") or payload["message"]["ts"],
        trigger_id=payload["trigger_id"],
        response_url=payload.get("response_url"),
    )


def _form(user: str, view: Payload) -> Form:
    context = FormContext.model_validate_json(view["private_metadata"])
    return Form(
        user=user, text="".join(field.get("value") or "" for field in _fields(view)), **context.model_dump()
    )


def _fields(holder: Payload) -> list[Payload]:
    return [
        field for block in (holder.get("state") or {}).get("values", {}).values() for field in block.values()
    ]
