"""Reading a rich_text block back into what was typed in Slack's composer."""

import re
from itertools import groupby

from bot.slack.text.mrkdwn import link_text
from bot.slack.text.payloads import MAX_DEPTH, Node, child, children, join_lines, number, string

MAX_LIST_INDENT = 8
MAX_LIST_OFFSET = 1_000_000

_MARKS = {"bold": "*", "italic": "_", "strike": "~"}
_BACKTICKS = re.compile(r"`+")


def read_rich_text(node: Node, depth: int = 0) -> str:
    if depth > MAX_DEPTH:
        return ""
    elements = children(node, "elements")
    match string(node, "type"):
        case "rich_text":
            return join_lines(read_rich_text(element, depth + 1) for element in elements)
        case "rich_text_list":
            return _list(node, [read_rich_text(item, depth + 1) for item in elements])
        case "rich_text_quote":
            return "\n".join(f"> {line}" for line in _inline(elements).removesuffix("\n").split("\n"))
        case "rich_text_preformatted":
            code = _code(elements)
            fence = _backticks_around(code, at_least=3)
            return f"{fence}{string(node, 'language')}\n{code}\n{fence}"
        case _:
            return _inline(elements)


def is_code(node: Node) -> bool:
    return string(node, "type") == "rich_text_preformatted" or bool(child(node, "style").get("code"))


def _list(node: Node, items: list[str]) -> str:
    indent = "    " * number(node, "indent", MAX_LIST_INDENT)
    ordered = string(node, "style") == "ordered"
    numbered = enumerate(items, start=number(node, "offset", MAX_LIST_OFFSET) + 1)
    return join_lines(f"{indent}{f'{count}.' if ordered else '-'} {item}" for count, item in numbered)


def _inline(leaves: list[Node]) -> str:
    # Slack splits a styled stretch into several leaves wherever it finds a link in it.
    runs = groupby(leaves, key=lambda leaf: (_marks(leaf), is_code(leaf)))
    return "".join(
        _marked(_inline_code(list(run)) if code else "".join(map(_leaf, run)), marks)
        for (marks, code), run in runs
    )


def _marks(leaf: Node) -> str:
    return "".join(mark for style, mark in _MARKS.items() if child(leaf, "style").get(style))


def _marked(text: str, marks: str) -> str:
    words = text.strip()
    return text.replace(words, marks + words + marks[::-1], 1) if words else text


def _inline_code(leaves: list[Node]) -> str:
    code = _code(leaves)
    ticks = _backticks_around(code, at_least=1)
    padding = " " if code.startswith("`") or code.endswith("`") else ""
    return ticks + padding + code + padding + ticks


def _code(leaves: list[Node]) -> str:
    return "".join(string(leaf, "text") or _leaf(leaf) for leaf in leaves)


def _backticks_around(code: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in _BACKTICKS.findall(code))])


def _leaf(leaf: Node) -> str:
    match string(leaf, "type"):
        case "link":
            return link_text(string(leaf, "url"), string(leaf, "text"))
        case "user":
            return f"<@{string(leaf, 'user_id')}>"
        case "usergroup":
            return f"@{string(leaf, 'usergroup_id')}"
        case "channel":
            return f"#{string(leaf, 'name', 'channel_id')}"
        case "broadcast":
            return f"@{string(leaf, 'range')}"
        case "emoji":
            return f":{string(leaf, 'name')}:"
        case _:
            return string(leaf, "text", "fallback", "value", "url")
