"""Every Web API method of the stand-in, with its rate tier and scope."""

from collections.abc import Callable
from typing import NamedTuple

from ..rates import TIER_2, TIER_3, TIER_4
from . import chat, conversations, files, identity, reactions, views


class Method(NamedTuple):
    handle: Callable
    tier: int | None
    scope: str | None = None  # where it depends on the kind of channel, the handler checks


METHODS = {
    "auth.test": Method(identity.auth_test, None),
    "apps.connections.open": Method(identity.open_connection, TIER_3),
    "users.info": Method(identity.user_info, TIER_4, "users:read"),
    "users.list": Method(identity.list_users, TIER_2, "users:read"),
    "usergroups.users.list": Method(identity.group_members, TIER_2, "usergroups:read"),
    "usergroups.list": Method(identity.groups, TIER_2, "usergroups:read"),
    "chat.postMessage": Method(chat.post, None, "chat:write"),
    "chat.update": Method(chat.update, TIER_3, "chat:write"),
    "chat.delete": Method(chat.delete, TIER_3, "chat:write"),
    "chat.postEphemeral": Method(chat.post_ephemeral, TIER_4, "chat:write"),
    "chat.getPermalink": Method(chat.permalink, None),
    "reactions.add": Method(reactions.add, TIER_3, "reactions:write"),
    "reactions.remove": Method(reactions.remove, TIER_2, "reactions:write"),
    "conversations.replies": Method(conversations.replies, TIER_3),
    "conversations.history": Method(conversations.history, TIER_3),
    "conversations.info": Method(conversations.info, TIER_3),
    "conversations.list": Method(conversations.list_all, TIER_2),
    "conversations.members": Method(conversations.members, TIER_4),
    "users.conversations": Method(conversations.list_joined, TIER_3),
    "files.getUploadURLExternal": Method(files.start_upload, TIER_4, "files:write"),
    "files.completeUploadExternal": Method(files.complete_upload, TIER_4, "files:write"),
    "files.info": Method(files.info, TIER_4, "files:read"),
    "views.open": Method(views.open_modal, TIER_4),
    "views.publish": Method(views.publish_home, TIER_4),
    "agents.sessions.setStatus": Method(views.set_session_status, TIER_3, "chat:write"),
}
