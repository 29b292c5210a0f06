"""The modals. Each asks for one text."""

from bot.slack.inbound.deliveries import FormContext
from bot.slack.outbound.parcels import Block
from bot.slack.views import blocks

LONGEST_INPUT = 3000


def denial(context: FormContext) -> Block:
    return _form("Deny this step", "Why not? The agent will read this.", "Deny", context)


def request(context: FormContext) -> Block:
    return _form("Ask about this thread", "What should I do? I'll read the thread first.", "Send", context)


def _form(title: str, label: str, submit: str, context: FormContext) -> Block:
    field = {"type": "plain_text_input", "action_id": "text", "multiline": True, "max_length": LONGEST_INPUT}
    return {
        "type": "modal",
        "callback_id": "threadsmith",
        "private_metadata": context.model_dump_json(),
        "title": blocks.plain_text(title),
        "submit": blocks.plain_text(submit),
        "close": blocks.plain_text("Cancel"),
        "blocks": [
            {"type": "input", "block_id": "text", "label": blocks.plain_text(label), "element": field}
        ],
    }
