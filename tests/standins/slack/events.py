"""The events that the app is sent when something happens to a message."""

import time

from .directory import APP, BOT_USER, TEAM
from .wire import message_json


def callback(slack, event, shared=False):
    authorization = {"team_id": TEAM, "user_id": BOT_USER, "is_bot": True, "is_enterprise_install": False}
    return {
        "type": "event_callback",
        "team_id": TEAM,
        "context_team_id": TEAM,
        "context_enterprise_id": None,
        "api_app_id": APP,
        "event": event,
        "event_id": slack.new_id("Ev"),
        "event_time": int(time.time()),
        "event_context": slack.new_id("4-"),
        "authorizations": [authorization | {"enterprise_id": None}],
        "is_ext_shared_channel": shared,
    }


def posted(slack, message):
    return _message_event(slack, message, _body(slack, message)) + _mention_event(slack, message)


def changed(slack, message):
    before = message.versions[-2]
    event = _hidden(slack, "message_changed", before) | {"message": message_json(slack, message, True)}
    newly_mentioned = [] if _mentions_bot(before) else _mention_event(slack, message)
    return _message_event(slack, message, event) + newly_mentioned


def deleted(slack, message):
    event = _hidden(slack, "message_deleted", message) | {"deleted_ts": message.ts}
    return _message_event(slack, message, event)


def _hidden(slack, subtype, before):
    previous = message_json(slack, before, True)
    return {"subtype": subtype, "hidden": True, "ts": slack.new_ts(), "previous_message": previous}


def _body(slack, message):
    body = message_json(slack, message, all_metadata=True)
    if message.files and _is_shared(slack, message):
        body["files"] = [{"id": file.id, "file_access": "check_file_info"} for file in message.files]
    return body


def _message_event(slack, message, body):
    channel = slack.channels[message.channel]
    event = body | {"type": "message", "channel_type": channel.kind}
    return _if_subscribed(slack, message, event, channel.scope("history"))


def _mention_event(slack, message):
    if not _mentions_bot(message) or slack.channels[message.channel].kind == "im":
        return []
    event = _body(slack, message) | {"type": "app_mention"}
    if event.get("subtype") == "file_share":
        del event["subtype"]
    return _if_subscribed(slack, message, event, "app_mentions:read")


def _if_subscribed(slack, message, event, scope):
    if scope not in slack.scopes or not slack.channels[message.channel].bot_is_member:
        return []
    event |= {"channel": message.channel, "event_ts": event["ts"]}
    return [callback(slack, event, _is_shared(slack, message))]


def _mentions_bot(message):
    return f"<@{BOT_USER}>" in message.text or f"<@{BOT_USER}|" in message.text


def _is_shared(slack, message):
    return slack.channels[message.channel].shared or slack.users[message.user].external
