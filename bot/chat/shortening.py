"""Keeps a message to a few posts. A long part of it shows its start, and says where the whole is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from bot.chat.message import (
    CodeBlock,
    Emoji,
    File,
    Markdown,
    Message,
    Part,
    Rows,
    SmallPrint,
    Text,
    plain_part,
)
from bot.chat.outgoing import Rendered
from core.models.repeats import without_repeats
from core.sessions.verdict_wording import unconfirmed

MOST_POSTS = 3
# Where posts are small and there are no files, a card must still show all that it approves.
MOST_POSTS_WITHOUT_A_FILE = 8
# No more than this of a part is ever rendered, which bounds the work whatever the text's shape.
LONGEST_MARKDOWN, MOST_LINES = 30_000, 1500
SHORTEST_START = 300
# Other parts are one post however long they are, or nearly so.
LONGEST_PART = 8000
IN_THE_CONSOLE = "The console has all of it: type !console."


@dataclass(frozen=True)
class Shortened:
    posts: list[Rendered]
    whole: File | None = None
    """All that was cut, from its start."""


def fit(message: Message, render: Callable[[Message], list[Rendered]], *, can_attach: bool) -> Shortened:
    """What is short stays as it is, so a verdict and buttons always show."""
    limit = LONGEST_MARKDOWN
    while True:
        starts = [_start(part, limit) for part in message.parts]
        cut = [part for part, start in zip(message.parts, starts, strict=True) if start is not None]
        name = "answer.md" if any(isinstance(part, Markdown) for part in cut) else "message.txt"
        where = f"The whole is in {name} above." if can_attach else IN_THE_CONSOLE
        parts = [each for pair in zip(message.parts, starts, strict=True) for each in _shown(*pair, where)]
        posts = render(replace(message, parts=parts))
        if len(posts) <= MOST_POSTS:
            return Shortened(posts, _file(name, cut, message) if cut and can_attach else None)
        if (limit := limit // 2) < SHORTEST_START:
            if not can_attach and len(posts) <= MOST_POSTS_WITHOUT_A_FILE:
                return Shortened(posts)
            # It has too many parts, not too long ones. Buttons come last.
            whole = _file(name, message.parts, message) if can_attach else None
            gap = render(Message([SmallPrint([[Emoji.SCISSORS, f" More is left out here. {where}"]])]))
            return Shortened([*posts[: MOST_POSTS - 2], *gap, posts[-1]], whole)


def _text(part: Part) -> str:
    return part.text if isinstance(part, Markdown) else plain_part(part)


def _start(part: Part, limit: int) -> str | None:
    """None if all of it can be shown."""
    if not isinstance(part, Markdown | CodeBlock | Rows | Text):
        return None
    limit, text = limit if isinstance(part, Markdown) else LONGEST_PART, _text(part)
    # Nobody wants to scroll through a model's loop.
    start = "\n".join(without_repeats(text[:limit]).split("\n", MOST_LINES)[:MOST_LINES])
    if len(start) < len(text):
        start = start[: max(start.rfind("\n", len(start) // 2), 0) or len(start)]
    return None if len(start) >= len(text.rstrip()) else start


def _shown(part: Part, start: str | None, where: str) -> list[Part]:
    if start is None:
        return [part]
    shown = replace(part, text=start) if isinstance(part, Markdown | CodeBlock) else Rows([start])
    return [
        shown,
        Text([Emoji.SCISSORS, f" Cut after {len(start):,} of {len(_text(part)):,} characters. {where}"]),
    ]


def _file(name: str, parts: Sequence[Part], message: Message) -> File:
    text = "\n\n".join(filter(None, map(_text, parts)))
    return File(name, unconfirmed(text) if message.denies_pass else text)
