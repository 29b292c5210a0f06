"""The rules for a transcript. Where providers differ, the strictest one's rule applies to all."""

import hashlib
import json
import re
from collections import Counter

from tests.standins.model.requests import Malformed

MOST_CACHE_MARKS = 4


def require(condition, complaint):
    if not condition:
        raise Malformed(complaint)


def sign(reasoning, model):
    return hashlib.sha256(ascii((model, reasoning)).encode()).hexdigest()


def verified(reasoning, signature, model):
    require(signature == sign(reasoning, model), "invalid signature on reasoning")
    return reasoning


def parse_arguments(source):
    try:
        arguments = json.loads(source, parse_constant=int)
    except ValueError:
        arguments = None
    require(isinstance(arguments, dict), "tool call arguments must be a valid JSON object")
    return arguments


def check(request, reasoning_behind):
    """`reasoning_behind` maps a model and the id of a call that it made to the reasoning sent with it."""
    messages = request.messages
    require(messages and messages[0].role == "user", "the first message must be a user's")
    require(messages[-1].role != "assistant", "the last message must not be the assistant's")
    require(all(m.text.strip() or m.calls or m.images for m in messages), "content must not be empty")
    require(_cache_marks(request.raw) <= MOST_CACHE_MARKS, "too many cache marks")
    _check_names(request)
    _check_pairs(messages)
    for message in messages:
        for call in message.calls:
            sent = reasoning_behind.get((request.raw["model"], call.id))
            require(sent in (None, message.reasoning), f"the reasoning behind {call.id} must come back")


def _check_names(request):
    for name in [*request.tools, *(call.name for message in request.messages for call in message.calls)]:
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"invalid tool name {name!r}")
    require(len(set(request.tools)) == len(request.tools), "tool names must be unique")


def _check_pairs(messages):
    ids = Counter(call.id for message in messages for call in message.calls)
    require(all(ids) and all(count == 1 for count in ids.values()), "tool call ids must be unique")
    waiting = set()
    for message in messages:
        if message.role == "tool":
            require(message.call_id in waiting, f"result without a call: {message.call_id}")
            waiting.remove(message.call_id)
        else:
            require(not waiting, f"call without a result: {sorted(waiting)}")
            waiting = {call.id for call in message.calls}
    require(not waiting, f"call without a result: {sorted(waiting)}")


def _cache_marks(value):
    if isinstance(value, dict):
        return bool(value.get("cache_control")) + _cache_marks(list(value.values()))
    return sum(map(_cache_marks, value)) if isinstance(value, list) else 0
