"""Renders a `Message` as HTML, so that everybody's text stays text."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import assert_never

from markupsafe import Markup, escape

from bot.chat import message as tree
from bot.chat.message import Button, Emoji, Line, Message, Part
from bot.console import markdown, paging
from core.artifacts.media import is_picture
from core.screen.masking import mask
from core.sessions.verdict_wording import unconfirmed

_NOTHING = Markup()
_DIFF_CLASSES = {"+": "plus", "-": "minus"}


def shown_parts(parts: Iterable[Part]) -> Iterator[Part]:
    """The console has room for all that a chat abridges."""
    for part in parts:
        if isinstance(part, tree.Abridged):
            yield from shown_parts(part.full)
        elif not tree.is_empty(part):
            yield part


def mentioned(message: Message) -> set[str]:
    lines = [line for part in shown_parts(message.parts) for line in _lines(part)]
    return {span.id for span in tree.spans(lines) if isinstance(span, tree.Mention)}


def time_element(at: float) -> Markup:
    """The script puts it in the reader's time zone."""
    return _tag("time", tree.Time(at).in_utc, datetime=f"{datetime.fromtimestamp(at, UTC):%FT%TZ}")


def form_fields(token: str) -> Markup:
    """What every form begins with. By its id, a second sending of it is known."""
    return _hidden("form_token", token) + _hidden("form_id", secrets.token_hex(8))


@dataclass(frozen=True)
class MessageRenderer:
    root: str
    form_token: str
    back: str
    """The page to return to after a button is pressed."""
    names: Mapping[str, str]
    """By id, those who may be mentioned."""

    def on_timeline(self, message: Message) -> Markup:
        """Only what needs a frame gets one."""
        parts = list(shown_parts(message.parts))
        if message.is_folded:
            unfolded = _tag("summary", self._line(message.summary)) + self.body(message)
            return _note(message, _tag("details", unfolded, "grow"))
        if len(parts) == 1 and isinstance(parts[0], tree.Text | tree.Rows):
            return _note(message, self._one_line(message, self._line(tree.joined(_lines(parts[0]), "\n"))))
        if all(isinstance(part, tree.Markdown | tree.SmallPrint | tree.File) for part in parts):
            return self.body(message)
        return self.card(message)

    def card(self, message: Message, kind: str = "result") -> Markup:
        return _tag("div", self.body(message), f"card {kind} {message.tone}")

    def body(self, message: Message) -> Markup:
        parts = list(shown_parts(message.parts))
        html = _NOTHING.join(map(self._part, parts))
        if message.more:
            html += _tag("details", _tag("summary", "More") + _prose(message.more))
        if message.page:
            html += _tag("p", self._page_link(message.page, "See all of it"))
        buttons = [each for part in parts if isinstance(part, tree.Buttons) for each in part.buttons]
        if not any(not each.page for each in buttons):
            return _unless_passed(message, _tag("div", html, "parts"))
        fields = form_fields(self.form_token) + _hidden("back", self.back)
        # Enter presses a form's first button, and after typing a reason that must not be Approve.
        for asking in (each for each in buttons if each.asks):
            fields += Markup('<button name="button" value="{}" hidden></button>').format(_value(asking))
        form = Markup('<form method="post" action="{}/press" class="parts" data-scripted>{}{}</form>')
        return _unless_passed(message, form.format(self.root, fields, html))

    def _one_line(self, message: Message, line: Markup) -> Markup:
        if message.more:
            return _tag("details", _tag("summary", line) + _prose(message.more), "grow")
        return self._page_link(message.page, line) if message.page else _tag("span", line, "typed")

    def _part(self, part: Part) -> Markup:
        match part:
            case tree.Heading():
                return _tag("h2", part.text)
            case tree.Text():
                is_warning = next(tree.spans(part.line)) in (Emoji.WARNING, Emoji.SCISSORS)
                return _tag("p", self._line(part.line), "typed callout" if is_warning else "typed")
            case tree.Rows():
                rows = [_tag("p", row, "typed") for row in map(self._line, part.rows) if row]
                return _tag("div", _NOTHING.join(rows), "lines")
            case tree.SmallPrint():
                return _tag("p", Markup(" ").join(filter(None, map(self._line, part.notes))), "quiet")
            case tree.CodeBlock():
                return _code(part)
            case tree.Markdown():
                caption = _tag("p", part.caption, "quiet") if part.caption else _NOTHING
                return _tag("div", caption + _prose(part.text))
            case tree.SideBySide():
                before, now = mask(part.before), mask(part.now)
                return _tag("div", _column("Before", before, now) + _column("Now", now, before), "comparison")
            case tree.Picture():
                # The page's policy loads no picture from elsewhere.
                return _tag("p", _link(tree.Link(part.url, f"Image: {part.description}", is_exact=True)))
            case tree.Checkboxes():
                box = Markup(
                    '<label class="tick"><input type="checkbox" name="option" value="{}"> {}</label>'
                )
                return _tag(
                    "div", _NOTHING.join(box.format(at, mask(each)) for at, each in enumerate(part.labels))
                )
            case tree.Buttons():
                return _tag("div", _NOTHING.join(map(self._button, part.buttons)), "actions")
            case tree.File():
                return self._file(part)
            case tree.Abridged():
                return _NOTHING.join(map(self._part, shown_parts(part.full)))
            case _:
                assert_never(part)

    def _button(self, button: Button) -> Markup:
        if button.page:
            return _tag("a", button.page_label or button.label, "button", href=self.root + button.page)
        element = _tag("button", button.label, button.style or "", name="button", value=_value(button))
        if not button.asks:
            return element
        field = Markup(
            '<input name="text" class="grow" aria-label="{0}" placeholder="{0}" autocomplete="off">'
        )
        return _tag("span", field.format(button.asks) + element, "line grow asking")

    def _file(self, file: tree.File) -> Markup:
        if not file.blob:
            start = paging.excerpt(file.text)
            language = "diff" if file.name.endswith(".diff") else None
            return _code(tree.CodeBlock(start.text + "\n…" * start.is_cut, language))
        page = f"/artifacts/{file.blob}"
        if not is_picture(file.name):
            return _tag("p", self._page_link(page, file.name))
        picture = Markup('<img class="picture" src="{}/file" loading="lazy" alt="{}">')
        return self._page_link(page, picture.format(self.root + page, mask(file.name)))

    def _line(self, line: Line) -> Markup:
        spans = [
            span.removeprefix(" ") if isinstance(before, Emoji) and isinstance(span, str) else span
            for before, span in pairwise(["", *tree.spans(line)])
        ]
        return _NOTHING.join(map(self._span, spans))

    def _span(self, span: tree.Span) -> Markup:
        match span:
            case Emoji():
                # Colour says the same here, and needs no font.
                return _NOTHING
            case str() | tree.ChannelName():
                return escape(mask(tree.plain_line(span)))
            case tree.Bold():
                return _tag("strong", span.text)
            case tree.Code():
                return _tag("code", span.text)
            case tree.Toned():
                return _tag("span", span.text, f"toned {span.tone}")
            case tree.DiffStat():
                counts = (
                    _tag("span", f"+{span.added}", "plus") + " " + _tag("span", f"−{span.removed}", "minus")
                )
                return _tag(
                    "span",
                    escape(f" {mask(span.remark)} ")
                    + ("binary" if span.added is None else counts * span.has_counts),
                    "stat",
                )
            case tree.Link():
                return _link(span)
            case tree.PageLink():
                return self._page_link(span.page, span.text)
            case tree.Mention():
                return escape(mask(self.names.get(span.id) or tree.plain_line(span)))
            case tree.Time():
                return time_element(span.at)
            case _:
                assert_never(span)

    def _page_link(self, page: str, label: str) -> Markup:
        return _tag("a", label, href=self.root + page)


def _tag(tag: str, content: str, classes: str = "", **attributes: str) -> Markup:
    """Content that isn't markup yet is masked and escaped."""
    attributes = {"class": classes.strip()} | attributes if classes else attributes
    written = _NOTHING.join(Markup(' {}="{}"').format(*each) for each in attributes.items())
    inside = content if isinstance(content, Markup) else mask(content)
    return Markup("<{0}{1}>{2}</{0}>").format(tag, written, inside)


def _lines(part: Part) -> list[Line]:
    match part:
        case tree.Text():
            return [part.line]
        case tree.Rows(rows=lines) | tree.SmallPrint(notes=lines):
            return list(lines)
    return []


def _note(message: Message, content: Markup) -> Markup:
    return _unless_passed(message, _tag("div", _tag("span", "", f"dot {message.tone}") + content, "note"))


def _unless_passed(message: Message, html: Markup) -> Markup:
    return Markup(unconfirmed(str(html))) if message.denies_pass else html


def _prose(source: str) -> Markup:
    return _tag("div", markdown.as_html(source), "prose", dir="auto")


def _link(link: tree.Link) -> Markup:
    if not markdown.is_web_address(link.url):
        return escape(mask(link.text or link.url))
    return _tag(
        "a", link.text or link.url, href=link.url if link.is_exact else mask(link.url), rel="noreferrer"
    )


def _code(block: tree.CodeBlock) -> Markup:
    text = block.text if block.is_exact else mask(block.text)
    if block.language != "diff":
        return _tag("pre", escape(text))
    lines = (_tag("span", escape(line), _DIFF_CLASSES.get(line[:1], "")) for line in text.split("\n"))
    return _tag("pre", Markup("\n").join(lines))


def _column(heading: str, text: str, other_text: str) -> Markup:
    others = set(other_text.split("\n"))
    lines = (_tag("span", f"{line}\n", "" if line in others else "differs") for line in text.split("\n"))
    shown = _tag("pre", _NOTHING.join(lines)) if text else _tag("p", "No lines", "quiet")
    return _tag("figure", _tag("figcaption", heading) + shown, heading.lower())


def _value(button: Button) -> str:
    return f"{button.press} {button.value}"


def _hidden(name: str, value: str) -> Markup:
    return Markup('<input type="hidden" name="{}" value="{}">').format(name, value)
