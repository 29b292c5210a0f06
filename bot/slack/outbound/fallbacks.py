"""The next best thing, for a parcel that Slack won't take."""

from bot.slack.outbound.parcels import Content, Parcel, Post, Upload, Whisper
from bot.slack.text.safety import clip, escape, plain_pages, split_text
from bot.slack.views import blocks

BLOCK_ERRORS = {
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_too_long",
    "block_mismatch",
}
SET_ASIDE = "set_aside"
MOST_PAGES_FOR_A_FILE = 30


def substitute(parcel: Parcel, code: str, *, is_edit: bool) -> Parcel | None:
    """Takes the refused parcel's place in its thread."""
    if isinstance(parcel, Upload):
        return _upload_as_post(parcel, code)
    if not (isinstance(parcel, Post | Whisper) and code in BLOCK_ERRORS and parcel.content.plain):
        return None
    pieces = [Content(text=page) for page in plain_pages(parcel.content.plain)]
    buttons = [block for block in parcel.content.blocks if block["type"] == "actions"]
    if isinstance(parcel, Whisper) or is_edit:
        text = escape(clip(parcel.content.plain, 500)) if buttons else pieces[0].text
        edited = Content(text=text, blocks=(blocks.section(text), *buttons) if buttons else ())
        return parcel.model_copy(update={"content": edited})
    if buttons:
        pieces.append(Content(text="Choose:", blocks=tuple(buttons)))
    return parcel.model_copy(update={"content": pieces[0], "rest": (*pieces[1:], *parcel.rest)})


def apology(parcel: Parcel, code: str) -> Post | None:
    """Tells the person who is waiting for a post that will never come."""
    if not (isinstance(parcel, Post) and parcel.owed_to):
        return None
    if parcel.opens:
        text = f"I couldn't post this in <#{parcel.channel}> ({escape(code)}):\n{parcel.content.text}"
        return Post(channel=parcel.owed_to, thread_ts=None, content=Content(text=text))
    if code == SET_ASIDE:
        text = "A message for this thread failed three times, so I set it aside. Reply here to carry on."
        return Post(channel=parcel.channel, thread_ts=parcel.thread_ts, content=Content(text=text))
    text = (
        f"I couldn't post to your thread in <#{parcel.channel}>: Slack said {escape(code)}. "
        "Check that I'm in the channel, then reply in that thread to carry on."
    )
    return Post(channel=parcel.owed_to, thread_ts=None, content=Content(text=text))


def _upload_as_post(upload: Upload, code: str) -> Post:
    pages = split_text(upload.text, blocks.CODE_LIMIT) if upload.text else []
    cause = "it failed three times" if code == SET_ASIDE else f"Slack said {escape(code)}"
    lead = f"I couldn't attach {escape(upload.name)}: {cause}."
    if len(pages) > MOST_PAGES_FOR_A_FILE:
        pages, lead = [], f"{lead} It is too long to post, so deny this step unless you trust it unseen."
    rest = [Content(text=escape(upload.name), blocks=(blocks.code(page),), plain=page) for page in pages]
    content = Content(text=f"{lead} Here it is in full." if pages else lead)
    return Post(channel=upload.channel, thread_ts=upload.thread_ts, content=content, rest=tuple(rest))
