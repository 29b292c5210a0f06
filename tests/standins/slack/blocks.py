"""Accepting blocks and views: the schema, then the rules that span several blocks."""

import json
import secrets
from copy import deepcopy
from itertools import groupby

from .block_schema import MESSAGE_BLOCKS
from .errors import SlackError
from .reading import MARKDOWN, nodes
from .shapes import Malformed, expect

MARKDOWN_LIMIT, VIEW_BYTES = 12_000, 250_000
CONTROLS = ("button", "static_select", "checkboxes", "plain_text_input")
OWN_BLOCK = ("heading_open", "table_open", "hr")


def accept_blocks(blocks):
    """The blocks of a message as Slack would store them."""
    try:
        MESSAGE_BLOCKS(blocks, "/blocks")
        _check_together(blocks)
        count = sum(map(_expanded_count, blocks))
        expect(count <= 50, f"the markdown expands to {count} blocks, over 50", "/blocks")
    except Malformed as problem:
        raise SlackError("invalid_blocks", str(problem)) from None
    size = sum(len(block["text"]) for block in blocks if block["type"] == "markdown")
    if size > MARKDOWN_LIMIT:
        raise SlackError("msg_blocks_too_long", f"{size} characters of markdown, over {MARKDOWN_LIMIT}")
    return with_ids(blocks)


def accept_view(view, schema):
    try:
        schema(view, "/view")
        _check_together(view["blocks"])
        has_inputs = view["type"] == "modal" and any(block["type"] == "input" for block in view["blocks"])
        expect("submit" in view or not has_inputs, "a modal with inputs needs submit", "/view")
    except Malformed as problem:
        raise SlackError("invalid_arguments", str(problem)) from None
    if len(json.dumps(view, ensure_ascii=False).encode()) > VIEW_BYTES:
        raise SlackError("view_too_large", f"over {VIEW_BYTES} bytes")
    return view | {"blocks": with_ids(view["blocks"])}


def with_ids(blocks):
    """Slack invents the ids that are missing, and drops those of markdown blocks."""
    blocks = deepcopy(blocks)
    for block in blocks:
        block.setdefault("block_id", secrets.token_urlsafe(6))
        if block["type"] == "markdown":
            del block["block_id"]
        for node in nodes(block):
            if node.get("type") in CONTROLS:
                node.setdefault("action_id", secrets.token_urlsafe(6))
    return blocks


def _check_together(blocks):
    _check_unique(blocks, "block_id", "/blocks")
    for index, block in enumerate(blocks):
        path = f"/blocks/{index}"
        _check_unique(nodes(block), "action_id", path)
        if block["type"] == "section":
            expect("text" in block or "fields" in block, "a section needs text or fields", path)
        for node in nodes(block):
            chosen = [node["initial_option"]] if "initial_option" in node else node.get("initial_options", [])
            expect(all(each in node["options"] for each in chosen), "initial option is not an option", path)


def _check_unique(objects, key, path):
    ids = [each[key] for each in objects if key in each]
    expect(len(ids) == len(set(ids)), f"{key} is used twice among {ids}", path)


def _expanded_count(block):
    """Each heading, table and divider becomes a block, and so does each run of text between them."""
    if block["type"] != "markdown":
        return 1
    starts = [token for token in MARKDOWN.parse(block["text"]) if token.level == 0 and token.nesting >= 0]
    runs = groupby(starts, key=lambda token: token.type in OWN_BLOCK)
    return max(1, sum(len(list(run)) if apart else 1 for apart, run in runs))
