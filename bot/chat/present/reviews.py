"""A review that was sent from the console, as its thread sees it."""

from bot.chat.message import Bold, Code, CodeBlock, File, Message, Part, Rows, SmallPrint
from bot.chat.text import clip, one_line, reveal
from core.screen.masking import mask
from core.sessions.events.messages import MessageReceived, SentComment
from core.text import counted, marked

WHOLE_REVIEW = "review.txt"
MOST_COMMENTS = 8
MOST_CODE_LINES = 6
LONGEST_CODE = 400
LONGEST_WORDS = 700


def review(event: MessageReceived, platform: str) -> Message:
    comments, summary = event.comments, mask(event.summary)
    heading = f"{one_line(event.actor.name)} left {counted(len(comments), 'comment')}, outside {platform}"
    parts: list[Part] = [Rows([Bold(f"{heading}:"), clip(summary, LONGEST_WORDS)])]
    is_cut = len(comments) > MOST_COMMENTS or clip(summary, LONGEST_WORDS) != summary
    for comment in comments[:MOST_COMMENTS]:
        code, words = reveal(mask(comment.code)), mask(comment.text)
        first_lines = "\n".join(code.split("\n")[:MOST_CODE_LINES])
        start = clip(code if first_lines == code else f"{first_lines}\n…", LONGEST_CODE)
        is_cut |= clip(words, LONGEST_WORDS) != words
        place = Rows([[Code(one_line(comment.lines.path, 150)), f" {comment.lines.in_words}"]])
        parts += [place, *[CodeBlock(start)] * bool(comment.lines.first), Rows([clip(words, LONGEST_WORDS)])]
    if is_cut:
        whole = "\n\n".join(filter(None, [summary, *map(_as_text, comments)]))
        parts += [File(WHOLE_REVIEW, whole), SmallPrint([f"The whole is in {WHOLE_REVIEW} above."])]
    return Message(parts, summary=heading)


def _as_text(comment: SentComment) -> str:
    place = f"{one_line(comment.lines.path, 1000)} {comment.lines.in_words}"
    return mask(f"{place}\n{marked(reveal(comment.code))}\n{comment.text}")
