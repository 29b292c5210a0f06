"""Whom a message would notify and what Slack would fetch for it. Where Slack is unclear, assume the worst."""

import re

from .reading import MARKDOWN, attachment_texts, nodes

TOKEN = re.compile(r"<(?:@([UW]\w+)|!subteam\^(\w+)|!(channel|here|everyone))(?:\|[^>]*)?>")
BARE_BROADCAST = re.compile(r"(?<![A-Za-z0-9])@(channel|here|everyone)(?![A-Za-z0-9])")
BARE_URL = re.compile(r"https?://[^\s<>|]+")
LINK_TOKEN = re.compile(r"<(https?://[^\s<>|]+)[^>]*>")
MRKDWN_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
LEAF_TARGETS = {"user": "user_id", "usergroup": "usergroup_id", "broadcast": "range"}


def pings(message):
    found = set()
    for node in _parts(message, verbatim_text=not message.links_names):
        kind = node.get("type")
        if kind in ("mrkdwn", "markdown"):
            found.update("".join(groups) for groups in TOKEN.findall(node["text"]))
        if kind == "mrkdwn" and not node.get("verbatim"):
            found.update(BARE_BROADCAST.findall(node["text"]))
        if kind == "markdown":
            found.update(BARE_BROADCAST.findall(_prose(node["text"])))
        if kind in LEAF_TARGETS:
            found.add(node[LEAF_TARGETS[kind]])
    return found


def links(message):
    return frozenset(url for node in _parts(message, verbatim_text=False) for url in _links_in(node))


def images(message):
    """Slack fetches an image block whatever the unfurl flags say."""
    return {node["image_url"] for node in nodes([message.blocks, message.attachments]) if "image_url" in node}


def _parts(message, verbatim_text):
    texts = [message.text, *(text for each in message.attachments for text in attachment_texts(each))]
    as_mrkdwn = [{"type": "mrkdwn", "text": text, "verbatim": verbatim_text} for text in texts]
    return nodes([as_mrkdwn, message.blocks, message.attachments])


def _links_in(node):
    match node.get("type"):
        case "link":
            return [node["url"]]
        case "mrkdwn":
            bare = [] if node.get("verbatim") else BARE_URL.findall(MRKDWN_CODE.sub(" ", node["text"]))
            return LINK_TOKEN.findall(node["text"]) + bare
        case "markdown":
            targets = [token.attrGet("href") or token.attrGet("src") for token in _inline(node["text"])]
            return [*filter(None, targets), *BARE_URL.findall(_prose(node["text"]))]
    return []


def _inline(markdown):
    return [child for token in MARKDOWN.parse(markdown) for child in token.children or []]


def _prose(markdown):
    return " ".join(token.content for token in _inline(markdown) if token.type != "code_inline")
