"""Reading the text and the mentions in a message's blocks."""

from collections.abc import Iterator

from bot.slack.text.composer import is_code, read_rich_text
from bot.slack.text.mrkdwn import decode, link_text, mentions_in, unescape
from bot.slack.text.payloads import MAX_DEPTH, Node, children, join_lines, objects, string

_CONTENT = ("title", "text", "description", "details", "output", "fields", "elements", "blocks")


def read_blocks(blocks: list[Node], depth: int = 0) -> str:
    return join_lines(_read_block(block, depth) for block in blocks) if depth <= MAX_DEPTH else ""


def mentions_in_blocks(blocks: list[Node], depth: int = 0) -> Iterator[str]:
    for node in blocks:
        if depth > MAX_DEPTH or is_code(node):
            continue
        kind = string(node, "type")
        if kind in ("user", "usergroup") and (mentioned := string(node, f"{kind}_id")):
            yield mentioned
        elif kind in ("mrkdwn", "markdown"):
            yield from mentions_in(string(node, "text"))
        else:
            yield from mentions_in_blocks(children(node, *_CONTENT), depth + 1)


def _read_block(block: Node, depth: int) -> str:
    match string(block, "type"):
        case "rich_text":
            return read_rich_text(block)
        case "mrkdwn":
            return decode(string(block, "text"))
        case "plain_text":
            return unescape(string(block, "text"))
        case "table":
            return _table(block.get("rows"), depth)
        case "button":
            # Only a link says anything about the message; other buttons are controls.
            url = string(block, "url")
            return url and link_text(url, read_blocks(children(block, "text"), depth + 1))
        case _:
            inside = read_blocks(children(block, *_CONTENT), depth + 1)
            return join_lines([string(block, "text", "title", "alt_text"), inside])


def _table(rows: object, depth: int) -> str:
    if not isinstance(rows, list):
        return ""
    return join_lines(" | ".join(read_blocks([cell], depth + 1) for cell in objects(row)) for row in rows)
