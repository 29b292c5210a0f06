"""Chat completions as OpenRouter speaks them, with signed reasoning."""

from tests.standins.model.strictness import sign, verified
from tests.standins.model.wires import chat
from tests.standins.model.wires.common import pieces

PATH = f"/api{chat.PATH}"
STREAM_ERROR, key, error_body = chat.STREAM_ERROR, chat.key, chat.error_body


def parse(body):
    messages = [{**message, "reasoning": _reasoning(message, body["model"])} for message in body["messages"]]
    request = chat.parse({**body, "messages": messages})
    request.raw = body
    return request


def _reasoning(message, model):
    details = message.get("reasoning_details", [])
    return "".join(verified(detail["text"], detail.get("signature"), model) for detail in details)


def events(answer, body, serial):
    parts = [{"text": piece} for piece in pieces(answer.reasoning)]
    parts += [{"signature": sign(answer.reasoning, body["model"])}] if parts else []
    deltas = [{"reasoning_details": [{"type": "reasoning.text", "index": 0, **part}]} for part in parts]
    return chat.events(answer, body, serial, deltas)
