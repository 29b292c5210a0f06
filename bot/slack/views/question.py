"""The parts of a question's card."""

from bot.slack.outbound.parcels import Block
from bot.slack.text.safety import length, mask
from bot.slack.views import blocks
from bot.slack.views.blocks import Press
from core.sessions.needs import Question

# Slack shows only about this much of a button's label.
READABLE_LABEL = 30


def body(need: Question) -> list[Block]:
    rows = [[blocks.leaf(mask(need.text), "bold")]]
    if _needs_numbers(need):
        rows += [[blocks.leaf(f"{number}. {mask(option)}")] for number, option in enumerate(need.options, 1)]
    return [blocks.lines(rows)]


def controls(need: Question, wait_id: str) -> list[Block]:
    labels = [
        blocks.one_line(f"{number}. {option}" if _needs_numbers(need) else option)
        for number, option in enumerate(need.options, 1)
    ]
    if not labels:
        return []
    if not need.multiple:
        buttons = [blocks.button(label, Press.ANSWER, f"{wait_id} {i}") for i, label in enumerate(labels)]
        return [blocks.actions(buttons)]
    options = [{"text": blocks.plain_text(label), "value": str(i)} for i, label in enumerate(labels)]
    boxes = {"type": "checkboxes", "action_id": "options", "options": options}
    return [
        blocks.actions([boxes]),
        blocks.actions([blocks.button("Send", Press.ANSWER, wait_id, "primary")]),
    ]


def _needs_numbers(need: Question) -> bool:
    return any(length(option) > READABLE_LABEL for option in need.options)
