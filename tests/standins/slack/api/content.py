"""Checking what a message is to say, whichever way it was sent."""

import re

from ..blocks import MARKDOWN_LIMIT, accept_blocks
from ..errors import Rejection, SlackError
from .arguments import flag


def accept_content(args):
    """The fields of a Message that the call sets. An update keeps the others."""
    if "markdown_text" in args:
        return _markdown_text(args)
    content = {"links_names": flag(args, "link_names") or args.get("parse") == "full"}
    if "text" in args:
        content["text"] = str(args["text"])
    if "blocks" in args:
        content["blocks"] = accept_blocks(args["blocks"])
    if "attachments" in args:
        content["attachments"] = _attachments(args["attachments"])
    if not (content.get("text", "").strip() or content.get("blocks") or content.get("attachments")):
        raise SlackError("no_text")
    return content


def accept_metadata(slack, method, args):
    """The `metadata` field if there is one to keep, and the fields to add to the reply."""
    if "metadata" not in args:
        return {}, {}
    metadata = args["metadata"]
    if not isinstance(metadata, dict):
        raise SlackError("invalid_metadata_format", repr(metadata))
    if not metadata:
        return {"metadata": None}, {}
    if not (isinstance(metadata.get("event_type"), str) and isinstance(metadata.get("event_payload"), dict)):
        raise SlackError("invalid_metadata_schema", "needs event_type and an object as event_payload")
    if re.fullmatch(r"[A-Za-z0-9_-]+", metadata["event_type"]):
        return {"metadata": metadata}, {}
    # Slack posts the message without it and only warns, which a test would never notice.
    slack.rejections.append(Rejection(method, "metadata_dropped", f"event_type {metadata['event_type']!r}"))
    return {}, {"warning": "invalid_metadata_schema"}


def _markdown_text(args):
    if "text" in args or "blocks" in args:
        raise SlackError("markdown_text_conflict")
    text = args["markdown_text"]
    if len(text) > MARKDOWN_LIMIT:
        raise SlackError("msg_too_long", f"{len(text)} characters of markdown_text, over {MARKDOWN_LIMIT}")
    return {"text": "", "blocks": accept_blocks([{"type": "markdown", "text": text}])}


def _attachments(attachments):
    if not (isinstance(attachments, list) and all(isinstance(each, dict) for each in attachments)):
        raise SlackError("invalid_attachments")
    return [
        each | ({"blocks": accept_blocks(each["blocks"])} if "blocks" in each else {}) for each in attachments
    ]
