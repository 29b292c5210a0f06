"""Turns the library's response into a reply that can be stored."""

import json

from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart

from core.config.models import Price
from core.models.endpoint import Endpoint
from core.models.opaque import Part, pack
from core.models.storable import storable, storable_json
from core.models.transcript import Reply, ToolCall, Usage
from storage.ids import new_id


def to_reply(response: ModelResponse, endpoint: Endpoint) -> Reply:
    parts = _worth_keeping(response)
    return Reply(
        model=endpoint.maker,
        text=storable("\n".join(part.content for part in parts if isinstance(part, TextPart))),
        calls=tuple(_call(part) for part in parts if isinstance(part, ToolCallPart)),
        usage=_usage(response, endpoint.settings.price),
        cut_off=response.finish_reason == "length",
        opaque=pack(parts),
    )


def _worth_keeping(response: ModelResponse) -> list[Part]:
    parts: list[Part] = [
        part
        for part in response.parts
        if isinstance(part, ThinkingPart | ToolCallPart)
        or (isinstance(part, TextPart) and part.content.strip())
    ]
    # Reasoning that the limit interrupted has no signature, and would be refused.
    while response.finish_reason == "length" and parts and isinstance(parts[-1], ThinkingPart):
        parts.pop()
    return parts


def _call(part: ToolCallPart) -> ToolCall:
    arguments = json.dumps(part.args) if isinstance(part.args, dict) else part.args or "{}"
    return ToolCall(
        id=new_id("call"),
        provider_id=storable(part.tool_call_id),
        name=storable(part.tool_name),
        arguments=storable_json(arguments),
    )


def _usage(response: ModelResponse, price: Price | None) -> Usage:
    return Usage(
        input_tokens=response.usage.input_tokens,
        cached_tokens=response.usage.cache_read_tokens,
        output_tokens=response.usage.output_tokens,
        usd=_cost_at(price, response) if price else _listed_cost(response),
    )


def _cost_at(price: Price, response: ModelResponse) -> float:
    used = response.usage
    cached_price = price.input if price.cached_input is None else price.cached_input
    write_price = price.input if price.cache_write is None else price.cache_write
    fresh = (used.input_tokens - used.cache_read_tokens - used.cache_write_tokens) * price.input
    cache = used.cache_read_tokens * cached_price + used.cache_write_tokens * write_price
    return (fresh + cache + used.output_tokens * price.output) / 1_000_000


def _listed_cost(response: ModelResponse) -> float | None:
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return None
