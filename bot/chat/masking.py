"""Masks every text of a message on its way to a chat, whatever its presenter has seen to."""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, cast

from bot.chat.audience.issues import TEAM_APPROVERS
from bot.chat.message import Button, ChannelName, CodeBlock, Link, Mention, Message, Picture
from core.config.people import forge_prefix, is_console_id
from core.policy.roster import Roster
from core.screen.masking import mask


def masked(message: Message, is_known: Callable[[str], bool], roster: Roster | None = None) -> Message:
    """An id of another platform becomes text, or it would notify whoever has that name on this one."""
    return cast(Message, _masked(message, is_known, roster))


def _masked(node: Any, is_known: Callable[[str], bool], roster: Roster | None) -> Any:
    match node:
        case Link(is_exact=True) | CodeBlock(is_exact=True) | Picture():
            return node
        case Mention() if roster and is_console_id(node.id):
            if here := next(filter(is_known, roster.ids_of(node.id)), None):
                return Mention(here)
            # Names are for the team's chat, and not for a repository's readers.
            return mask((is_known("") and roster.name_of(node.id)) or "someone in the console")
        case Mention() if not is_known(node.id):
            # A forge's ids are names that anyone may know. The chat's stay in the chat.
            return (
                node.id
                if forge_prefix(node.id) or node.id == TEAM_APPROVERS
                else "someone in the team's chat"
            )
        case ChannelName() if not is_known(node.id):
            return node.id if forge_prefix(node.id) else "a channel of the team's chat"
        case Button():
            return replace(node, label=mask(node.label))
        case str():
            return mask(node)
        case Sequence():
            return [_masked(each, is_known, roster) for each in node]
    if is_dataclass(node) and not isinstance(node, type):
        return replace(
            node, **{each.name: _masked(getattr(node, each.name), is_known, roster) for each in fields(node)}
        )
    return node
