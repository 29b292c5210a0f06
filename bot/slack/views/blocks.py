"""Block Kit pieces. A `mrkdwn` argument is already safe; every other text is made safe here."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Literal

from bot.slack.outbound.parcels import Block, Content
from bot.slack.text.safety import clip, escape, mask, reveal

CODE_LIMIT = 2800
LABEL_LIMIT = 75
TEXT_LIMIT = 3000
# Escaping makes a text up to five times as long.
NOTICE_LIMIT = TEXT_LIMIT // 5


class Press(StrEnum):
    """What a button does. These are in messages that Slack keeps, so none may change."""

    APPROVE = "approve"
    GRANT = "grant"
    DENY = "deny"
    EXPLAIN_DENIAL = "explain_denial"
    CONTINUE = "continue"
    STOP = "stop"
    ANSWER = "answer"
    PICK_PROJECT = "pick_project"
    REVOKE = "revoke"
    WIDEN = "widen"
    UNDO = "undo"
    CARRY_OUT = "carry_out"
    NEW_LINK = "new_link"
    REVOKE_LINK = "revoke_link"
    PUBLISH_ARTIFACT = "publish_artifact"
    ATTACH_ARTIFACT = "attach_artifact"
    CHECK_LOG = "check_log"
    PULL_REQUEST = "pull_request"
    DRAFT_SETUP = "draft_setup"
    USE_SETUP = "use_setup"
    PROPOSE_SETUP = "propose_setup"
    ACCEPT_TESTS = "accept_tests"


def safe(text: str, limit: int = NOTICE_LIMIT) -> str:
    return escape(clip(mask(text), limit))


def one_line(text: str, limit: int = 100) -> str:
    return clip(reveal(mask(" ".join(text.split()))), limit)


def section(mrkdwn: str) -> Block:
    return {"type": "section", "text": _mrkdwn(mrkdwn)}


def columns(left: str, right: str) -> Block:
    return {"type": "section", "fields": [_mrkdwn(left), _mrkdwn(right)]}


def context(*mrkdwn: str) -> Block:
    return {"type": "context", "elements": [_mrkdwn(text) for text in mrkdwn]}


def header(text: str) -> Block:
    return {"type": "header", "text": plain_text(text)}


def code(text: str, language: str | None = None) -> Block:
    element = {"type": "rich_text_preformatted", "elements": [leaf(text)]}
    return {"type": "rich_text", "elements": [element | ({"language": language} if language else {})]}


def lines(rows: Iterable[Sequence[Block]]) -> Block:
    """Rows of leaves, which nothing in their text can format, link or ping."""
    leaves = [each for row in rows for each in (*row, leaf("\n"))][:-1]
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": leaves}]}


def leaf(text: str, style: Literal["bold", "code", "strike"] | None = None) -> Block:
    return {"type": "text", "text": text} | ({"style": {style: True}} if style else {})


def text_of(row: Sequence[Block]) -> str:
    return "".join(each["text"] for each in row)


def button(label: str, press: Press, value: str, style: Literal["primary", "danger"] | None = None) -> Block:
    element = {"type": "button", "text": plain_text(label), "action_id": press.value, "value": value}
    return element | ({"style": style} if style else {})


def actions(elements: Sequence[Block]) -> Block:
    # Slack wants the ids in a block to differ. Clicks are routed by the part before the colon.
    numbered = [each | {"action_id": f"{each['action_id']}:{index}"} for index, each in enumerate(elements)]
    return {"type": "actions", "elements": numbered}


def plain_text(text: str) -> Block:
    return {"type": "plain_text", "text": clip(text, LABEL_LIMIT), "emoji": False}


def notice(text: str) -> Content:
    return Content(text=safe(text))


def _mrkdwn(text: str) -> Block:
    # Without `verbatim`, Slack turns a bare @name or #name into a live mention.
    return {"type": "mrkdwn", "text": text, "verbatim": True}
