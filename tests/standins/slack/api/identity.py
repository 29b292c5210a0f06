"""Who the app is, and who everyone else is."""

from ..directory import BOT_ID, BOT_NAME, BOT_USER, TEAM
from ..errors import SlackError
from .arguments import find_user, flag, page, required


def auth_test(slack, args):
    return {
        "url": f"{slack.origin}/",
        "team": "Acme",
        "team_id": TEAM,
        "user": BOT_NAME,
        "user_id": BOT_USER,
        "bot_id": BOT_ID,
        "is_enterprise_install": False,
    }


def open_connection(slack, args):
    return {"url": f"ws{slack.origin.removeprefix('http')}/link?ticket={slack.socket_mode.issue_ticket()}"}


def user_info(slack, args):
    return {"user": find_user(slack, required(args, "user")).wire()}


def list_users(slack, args):
    found, more = page(slack, [user for user in slack.users.values() if not user.external], args)
    return {"members": [user.wire() for user in found]} | more


def group_members(slack, args):
    if required(args, "usergroup") not in slack.groups:
        raise SlackError("no_such_subteam", args["usergroup"])
    return {"users": slack.groups[args["usergroup"]]}


def groups(slack, args):
    with_users = flag(args, "include_users")
    return {
        "usergroups": [
            {"id": id} | ({"users": users} if with_users else {}) for id, users in slack.groups.items()
        ]
    }
