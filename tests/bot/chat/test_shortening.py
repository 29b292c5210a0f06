"""Whatever a message holds, it is a few posts, and nothing of it is lost."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from bot.chat.message import Button, Buttons, CodeBlock, Markdown, Message, Press, Rows, Text
from bot.chat.outbox import Outbox
from bot.chat.outgoing import Upload
from bot.chat.platform import Address, Capabilities, Identity
from bot.chat.shortening import LONGEST_MARKDOWN, MOST_POSTS
from bot.platforms.slack import blocks
from storage.chat import outbox

ME = Identity("USMITH", "smith", "Slack", Capabilities(buttons=True, private_replies=True, files=True))
THREAD = Address("C1", "1.0")
UNDO = Buttons([Button("Undo", Press.UNDO, "run_1")])
LONG = "".join(f"Line {number}.\n" for number in range(50_000))


@pytest.mark.parametrize(
    "part",
    [
        Markdown(LONG),
        Markdown("# a\n" * 2000),
        Markdown("> <a> *b*\n\n" * 50_000),
        CodeBlock(LONG),
        Rows([LONG]),
    ],
    ids=["lines", "headings", "quotes", "code", "rows"],
)
def test_a_long_part_shows_its_start_between_the_verdict_and_the_buttons(part):
    rendered = []

    def render(message):
        rendered.extend(len(getattr(each, "text", "")) for each in message.parts)
        return blocks.render(message)

    to = Outbox(ME, SimpleNamespace(render=render))
    file, *posts = (each.outgoing for each in to.posts("k", THREAD, Message([Text("Verdict"), part, UNDO])))

    assert file.text == getattr(part, "text", LONG)
    assert len(posts) <= MOST_POSTS
    assert posts[0].content.plain.startswith("Verdict")
    assert f"The whole is in {file.name} above." in posts[-1].content.plain
    assert posts[-1].content.blocks[-1]["type"] == "actions"
    assert sum(rendered) <= 2 * LONGEST_MARKDOWN


def test_a_message_of_very_many_parts_keeps_its_buttons():
    parts = [Markdown(f"Part {number}", is_apart=True) for number in range(50)]
    file, *posts = (each.outgoing for each in Outbox(ME, blocks).posts("k", THREAD, Message([*parts, UNDO])))

    assert (len(posts), file.text.count("Part")) == (MOST_POSTS, 50)
    assert posts[-1].content.blocks[-1]["type"] == "actions"


@pytest.mark.parametrize(("where", "files"), [(THREAD, False), (Address("UALICE"), True)])
def test_where_nothing_can_be_attached_it_points_to_the_console(where, files):
    to = Outbox(replace(ME, can=replace(ME.can, files=files)), blocks)
    posts = [each.outgoing.content.plain for each in to.posts("k", where, Message([Markdown(LONG)]))]

    assert len(posts) <= MOST_POSTS
    assert "!console" in posts[-1]


@pytest.mark.parametrize(("length", "said"), [(20_000, "Here it is in full"), (30_000, "!console")])
def test_a_refused_file_becomes_a_few_posts(length, said):
    upload = Upload(channel="C1", thread_ts="1.0", name="change.diff", text=LONG[:length])
    post = Outbox(ME, blocks).substitute(upload, "missing_scope", is_edit=False)

    assert said in post.content.plain
    assert len(post.rest) <= MOST_POSTS


async def test_a_verbs_long_message_is_rendered_with_no_transaction_open(database):
    is_open, seen = [], []

    def render(message):
        seen.append(bool(is_open))
        return blocks.render(message)

    def verb(tx):
        is_open.append(True)
        try:
            Outbox(ME, SimpleNamespace(render=render)).post(tx, "k", THREAD, Message([Markdown(LONG)]))
        finally:
            is_open.clear()

    await database.write(verb)

    assert set(seen) == {False}
    assert (await database.read(lambda tx: outbox.get(tx, "whole/k"))).payload["text"] == LONG
