"""Asks which project a request is for."""

from collections.abc import Sequence

from bot.slack.outbound.parcels import Content
from bot.slack.views import blocks, wording
from bot.slack.views.blocks import Press

MOST_BUTTONS = 25


def pending(user: str, projects: Sequence[str], inbox_key: str) -> Content:
    text = f"{wording.mention(user)}, which project is this for? Your request waits until you pick one."
    buttons = [
        blocks.button(name, Press.PICK_PROJECT, f"{name} {inbox_key}") for name in projects[:MOST_BUTTONS]
    ]
    hint = "Next time, begin with `project=NAME`, or set a default with the `use` subcommand."
    if len(projects) > MOST_BUTTONS:
        hint = f"For the other {len(projects) - MOST_BUTTONS}, reply with the project's name."
    return Content(text=text, blocks=(blocks.section(text), blocks.actions(buttons), blocks.context(hint)))


def settled(project: str) -> Content:
    return Content(text=f"This thread is for {project}.")
