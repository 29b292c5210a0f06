"""What one person's screen shows."""

from .text import emoji


def screen(slack, render, user, channel):
    private = [message for message in slack.ephemerals(user) if message.channel == channel]
    messages = sorted([*slack.history[channel].values(), *private], key=lambda message: message.ts)
    modal, home = next(reversed(slack.modals(user)), None), slack.home(user)
    return {
        "people": [
            {"id": each.id, "name": _described(each)} for each in slack.users.values() if not each.bot
        ],
        "channels": _channels(slack, user),
        "messages": [_message(slack, render, message) for message in messages],
        "modal": modal and _view(render, modal),
        "home": home and _view(render, home),
    }


def _described(user):
    return user.name + (" (guest)" if user.guest else " (other workspace)" if user.external else "")


def _channels(slack, user):
    joined = [each for each in slack.channels.values() if each.kind != "im" and each.has(user)]
    direct = {"id": slack.dm(user), "name": f"@ {slack.users[slack.bot_user].name}", "direct": True}
    return [*({"id": each.id, "name": f"# {each.name}"} for each in joined), direct]


def _message(slack, render, message):
    author = slack.users[message.user]
    return {
        "ts": message.ts,
        "thread": message.thread_ts,
        "author": author.name,
        "bot": author.bot,
        "ephemeral": bool(message.visible_to),
        "html": render.message(message),
        "reactions": [{"name": name, "picture": emoji(name)} for name in sorted(message.reactions)],
        "replies": len(slack.thread_of(message.channel, message.ts)),
        "status": slack.session_status(message),
    }


def _view(render, view):
    labels = {key: view.definition.get(key, {}).get("text") for key in ("submit", "close")}
    return {"id": view.id, "title": view.title, "html": render.blocks(view.blocks, view.errors)} | labels
