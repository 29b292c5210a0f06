"""Reading Slack's JSON without trusting its shape: what is missing or odd reads as empty."""

from collections.abc import Iterable, Mapping
from typing import Any

Node = Mapping[str, Any]

MAX_DEPTH = 12


def string(node: Node, *keys: str) -> str:
    """The first of these fields that holds text."""
    return next((value for key in keys if isinstance(value := node.get(key), str) and value), "")


def number(node: Node, key: str, limit: int) -> int:
    value = node.get(key)
    return min(max(value, 0), limit) if isinstance(value, int) else 0


def child(node: Node, key: str) -> Node:
    value = node.get(key)
    return value if isinstance(value, Mapping) else {}


def children(node: Node, *keys: str) -> list[Node]:
    """The objects in these fields, whether a field holds one or a list."""
    return [found for key in keys for found in objects(node.get(key))]


def objects(value: object) -> list[Node]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, Mapping)]


def join_lines(texts: Iterable[str]) -> str:
    return "\n".join(text.removesuffix("\n") for text in texts if text.strip())
