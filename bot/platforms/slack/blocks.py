"""Renders messages as Block Kit and mrkdwn, so that everybody's text stays text."""

import re
from collections.abc import Sequence
from typing import Any, assert_never

from bot.chat import message as tree
from bot.chat.message import Line, Message, Part, plain_part, spans
from bot.chat.outgoing import Rendered
from bot.chat.platform import Form
from bot.chat.text import LONGEST_INLINE_CODE, clip, short, split_text
from bot.platforms.slack.directory import is_group
from bot.platforms.slack.markdown import pages
from bot.platforms.slack.markdown.pages import BlockPage
from core.sessions.verdict_wording import unconfirmed

Block = dict[str, Any]

LONGEST_LABEL = 75
LONGEST_INPUT = 3000
LONGEST_IMAGE_URL = 3000
PREVIEW_LENGTH = 200
# Past these, an answer leaves too little room for what comes before it in one message.
SHARED_BLOCKS, SHARED_LENGTH = 45, 6000
PLAIN_PAGE_LENGTH = 3_900

# No word boundary: a later cut could turn "@hereafter" into "@here".
_BARE_BROADCAST = re.compile(r"@(?=here|channel|everyone)", re.IGNORECASE)
_EMOJI = re.compile("|".join(f" {each.value}" for each in tree.Emoji))
_OPEN_ENTITY = re.compile(r"&[a-z]*\Z")


def render(message: Message) -> list[Rendered]:
    match message.parts:
        case [tree.Text(line=line)] if not (message.summary or message.denies_pass):
            return [Rendered(text=_mrkdwn(line), plain=tree.plain_line(line))]
    shown, small_print = [BlockPage([], "")], ""
    for part in tree.for_chat(message.parts):
        if isinstance(part, tree.Markdown):
            _add_markdown(shown, part)
        else:
            shown[-1] = _joined(shown[-1], BlockPage(_blocks(part), plain_part(part)))
        small_print = f"\n{plain_part(part)}" if isinstance(part, tree.SmallPrint) else ""
    return [_rendered(message, page, small_print) for page in shown if page.blocks]


def _rendered(message: Message, page: BlockPage, small_print: str) -> Rendered:
    """The notification is its first words, without emoji or the small print at its end."""
    blocks, plain = page.blocks, page.plain
    words = _EMOJI.sub("", plain.removesuffix(small_print))
    if message.denies_pass:
        blocks, plain, words = _without_pass(blocks), unconfirmed(plain), unconfirmed(words)
    return Rendered(
        text=_mrkdwn(message.summary or short(words, PREVIEW_LENGTH)), blocks=tuple(blocks), plain=plain
    )


def modal(form: Form) -> Block:
    field = {"type": "plain_text_input", "action_id": "text", "multiline": True, "max_length": LONGEST_INPUT}
    return {
        "type": "modal",
        "callback_id": "threadsmith",
        "private_metadata": form.context.model_dump_json(),
        "title": _label(form.title),
        "submit": _label(form.submit),
        "close": _label("Cancel"),
        "blocks": [{"type": "input", "block_id": "text", "label": _label(form.label), "element": field}],
    }


def section(line: Line) -> Block:
    return {"type": "section", "text": _text_object(_mrkdwn(line))}


def escape(text: str) -> str:
    """Make text inert in mrkdwn and in a message's `text` field."""
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _BARE_BROADCAST.sub("@\N{ZERO WIDTH SPACE}", escaped)


def plain_pages(text: str) -> list[str]:
    """The escaped text in pieces that each fit a message. Slack refuses blank ones, so there are none."""
    pages = []
    carried = ""
    for piece in split_text(escape(text), PLAIN_PAGE_LENGTH - len("&amp")):
        page = carried + piece
        carried = entity[0] if (entity := _OPEN_ENTITY.search(page)) else ""
        pages.append(page.removesuffix(carried))
    return [page for page in pages if page.strip()]


def _add_markdown(shown: list[BlockPage], part: tree.Markdown) -> None:
    rest, lead = pages.render(part.text), shown[-1]
    if rest and (not lead.blocks or (not part.is_apart and _fit_together(lead, rest[0]))):
        shown[-1] = _joined(lead, _captioned(part.caption, rest.pop(0)))
    shown += [_captioned(part.later_caption, page) for page in rest]


def _fit_together(lead: BlockPage, page: BlockPage) -> bool:
    return lead.size + page.size <= SHARED_BLOCKS and len(lead.plain) + len(page.plain) <= SHARED_LENGTH


def _captioned(caption: str, page: BlockPage) -> BlockPage:
    return _joined(BlockPage(_blocks(tree.SmallPrint([caption])), caption), page) if caption else page


def _joined(one: BlockPage, other: BlockPage) -> BlockPage:
    plain = "\n".join(filter(None, [one.plain, other.plain]))
    return BlockPage([*one.blocks, *other.blocks], plain, one.expansion + other.expansion)


def _blocks(part: Part) -> list[Block]:
    match part:
        case tree.Heading():
            return [{"type": "header", "text": _label(part.text)}]
        case tree.Text():
            return [section(part.line)]
        case tree.Rows():
            return [_rich_text("section", [_leaf(span) for span in spans(tree.joined(part.rows, "\n"))])]
        case tree.SmallPrint():
            notes = filter(None, map(_mrkdwn, part.notes))
            return [{"type": "context", "elements": [_text_object(note) for note in notes]}]
        case tree.CodeBlock():
            return _code(part)
        case tree.SideBySide():
            return [{"type": "section", "fields": [_column("Before", part.before), _column("Now", part.now)]}]
        case tree.Picture():
            image = {"type": "image", "image_url": part.url, "alt_text": part.description}
            return [image] if len(part.url) <= LONGEST_IMAGE_URL else []
        case tree.Checkboxes():
            options = [{"text": _label(label), "value": str(at)} for at, label in enumerate(part.labels)]
            return [_actions([{"type": "checkboxes", "action_id": "options", "options": options}])]
        case tree.Buttons():
            return [_actions([_button(each) for each in part.buttons])]
        case tree.Markdown() | tree.File() | tree.Abridged():
            return []
        case _:
            assert_never(part)


def _code(part: tree.CodeBlock) -> list[Block]:
    pieces = split_text(part.text, LONGEST_INLINE_CODE)
    if len(pieces) > 1:
        pieces = [piece.removesuffix("\n") for piece in pieces if piece.strip()]
    language = {"language": part.language} if part.language else {}
    return [_rich_text("preformatted", [_leaf(piece)], **language) for piece in pieces]


def _column(heading: str, lines: str) -> Block:
    # Three backticks would end the code block.
    inert = re.sub("`(?=`)", "`\N{ZERO WIDTH SPACE}", escape(lines))
    return _text_object(f"*{heading}*\n```\n{inert}\n```" if lines else f"*{heading}*\n_No lines_")


def _button(button: tree.Button) -> Block:
    element = {
        "type": "button",
        "text": _label(button.label),
        "action_id": button.press.value,
        "value": button.value,
    }
    return element | ({"style": button.style} if button.style else {})


def _actions(elements: Sequence[Block]) -> Block:
    # Slack wants the ids in a block to differ. Clicks are routed by the part before the colon.
    numbered = [each | {"action_id": f"{each['action_id']}:{index}"} for index, each in enumerate(elements)]
    return {"type": "actions", "elements": numbered}


def _label(text: str) -> Block:
    return {"type": "plain_text", "text": clip(text, LONGEST_LABEL), "emoji": False}


def _rich_text(kind: str, leaves: list[Block], **more: str) -> Block:
    return {"type": "rich_text", "elements": [{"type": f"rich_text_{kind}", "elements": leaves, **more}]}


def _leaf(span: tree.Span) -> Block:
    """Nothing in a leaf's text can format, link or ping."""
    match span:
        case tree.Bold() | tree.Code() if span.text:
            style = "bold" if isinstance(span, tree.Bold) else "code"
            return {"type": "text", "text": span.text, "style": {style: True}}
        case tree.Link():
            return {"type": "link", "url": span.url} | ({"text": span.text} if span.text else {})
        case tree.Mention():
            kind = "usergroup" if is_group(span.id) else "user"
            return {"type": kind, f"{kind}_id": span.id}
    return {"type": "text", "text": tree.plain_line(span) or " "}


def _text_object(mrkdwn: str) -> Block:
    # Without `verbatim`, Slack turns a bare @name or #name into a live mention.
    return {"type": "mrkdwn", "text": mrkdwn, "verbatim": True}


def _mrkdwn(line: Line) -> str:
    return "".join(map(_mrkdwn_span, spans(line)))


def _mrkdwn_span(span: tree.Span) -> str:
    match span:
        case str() | tree.PageLink() | tree.Toned() | tree.DiffStat():
            return escape(tree.plain_line(span))
        case tree.Bold():
            return f"*{escape(span.text)}*"
        case tree.Code():
            return f"`{escape(span.text)}`"
        case tree.Link():
            url = escape(span.url).replace("|", "%7C")
            return f"<{url}|{escape(span.text)}>" if span.text else f"<{url}>"
        case tree.Mention():
            return f"<!subteam^{span.id}>" if is_group(span.id) else f"<@{span.id}>"
        case tree.ChannelName():
            return f"<#{span.id}>"
        case tree.Time():
            return f"<!date^{span.at:.0f}^{{date_short_pretty}} at {{time}}|{span.in_utc}>"
        case tree.Emoji():
            return f":{span.code}:"


def _without_pass(shown: list[Block]) -> list[Block]:
    """Each text is read with the one before it, as when a check that is named "checks" passed."""
    before = ""

    def visit(node: Any) -> Any:
        nonlocal before
        if isinstance(node, list):
            return [visit(each) for each in node]
        if not isinstance(node, dict):
            return node
        field = "alt_text" if "alt_text" in node else "text"
        if not isinstance(text := node.get(field), str):
            return {key: visit(value) for key, value in node.items()}
        text = unconfirmed(text, after=before)
        before = (before + text)[-PREVIEW_LENGTH:]
        return node | {field: text}

    return [visit(block) for block in shown]
