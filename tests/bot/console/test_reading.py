"""Diffs, Markdown, and pages of text."""

import re
from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st

from bot.chat import message as tree
from bot.console import markdown, paging, timeline
from bot.console.message_html import MessageRenderer
from bot.console.routes import welcome
from core.config.people import CONSOLE_OPERATOR
from core.config.settings import Server
from core.policy.effects import Effect, Intent
from core.sessions import audit, log
from core.sessions.events import CallFinished, CallStarted, ChecksStarted
from storage.console import browsing, keys
from storage.files import artifacts
from storage.visibility import Visibility
from storage.work import sessions

ALICE = Visibility("UALICE", ("shop",), (), everything=False, can_join_channels=True, configured=("shop",))
TOKEN = "ghp_" + "a1B2" * 9
PIECES = ["<script>", "<a href=x>", "![", "[", "]", "(", ")", "javascript:1", "https://a.example/", "data:x"]
PIECES += ['"', "\n", "`", "```", "|a|\n|-:|\n", "<", ">", "//a.example", " ", "&lt;", "](/console)"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_markdown_runs_nothing_and_fetches_nothing(source):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda name, attributes: tags.append((name, dict(attributes)))
    parser.feed(markdown.as_html(source))

    for name, attributes in tags:
        assert name not in ("script", "img")
        assert set(attributes) <= {"href", "title", "rel", "class", "tabindex"}
        assert attributes.get("href", "https://").startswith("https://")


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
def test_text_stays_text_and_is_masked_in_every_part_of_a_message(piece):
    text = f"{piece} {TOKEN}"
    line = [text, tree.Bold(text), tree.Code(text), tree.Toned(text, "bad"), tree.Link(text, text)]
    line += [
        tree.PageLink("/", text),
        tree.Mention("UBOB"),
        tree.ChannelName(text),
        tree.DiffStat(1, 2, text),
    ]
    parts = [tree.Heading(text), tree.Text(line), tree.Rows([line]), tree.SmallPrint([line])]
    parts += [
        tree.CodeBlock(text),
        tree.CodeBlock(text, "diff"),
        tree.Markdown(text, text),
        tree.File("a", text),
    ]
    parts += [tree.SideBySide(text, ""), tree.Checkboxes([text]), tree.Picture(piece, text)]
    parts += [tree.File(text, blob="art_1"), tree.Buttons([tree.Button(text, tree.Press.ANSWER, piece)])]
    message = tree.Message([tree.Abridged([], parts)], summary=line, more=text, is_folded=True)
    shown = MessageRenderer("/console", "token", "/", {"UBOB": text}).on_timeline(message)

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda name, attributes: tags.append((name, dict(attributes)))
    parser.feed(shown)
    assert TOKEN not in shown and not {"script", "img"} & {name for name, _ in tags}
    for _, attributes in tags:
        assert attributes.get("href", "https://").startswith(("https://", "/console/"))


def test_a_setup_and_a_signed_link_are_not_masked_and_a_result_cannot_claim_a_pass():
    parts = [
        tree.CodeBlock(TOKEN, is_exact=True),
        tree.Text(tree.Link(f"https://b.example/{TOKEN}", "Get", True)),
    ]
    parts.append(tree.Rows([[tree.Code("checks"), " passed"]]))
    shown = MessageRenderer("/console", "token", "/", {}).card(tree.Message(parts, denies_pass=True))

    assert shown.count(TOKEN) == 2 and "“passed”" in shown


def test_a_bare_address_becomes_one_link():
    shown = markdown.as_html(
        "See https://a.example/x?a&b. Or [https://b.example](https://c.example), `https://d.example`."
    )

    assert re.findall(r'href="(.*?)"', shown) == ["https://a.example/x?a&amp;b", "https://c.example"]


@given(st.text("ab \r\n", max_size=30), st.integers(1, 900))
def test_the_pages_of_a_text_add_up_to_it(piece, times):
    text = piece * times
    pages = [paging.of_text(text, number + 1) for number in range(paging.of_text(text, 1).last)]

    assert "".join(line for page in pages for line in page.items) == text


async def test_a_file_published_with_no_link_is_listed_once(database):
    def listed(tx):
        session = sessions.create(tx, "shop", "UALICE", "Files")
        same = {
            "session_id": session.id,
            "owner": "UALICE",
            "size": 1,
            "sha256": "0",
            "is_site": False,
            "pages": {},
        }
        for name in ("a.csv", "d/b.csv"):
            for origin, shown in (("output", name), ("publish", name.removeprefix("d/"))):
                own = {"id": f"{origin}/{name}", "origin": origin, "name": shown, "expires_at": tx.now + 60}
                made = artifacts.create(tx, same | own | {"reach": "thread" if origin == "publish" else None})
                artifacts.update(tx, made.id, status="stored")
        alone = {"id": "alone", "origin": "publish", "name": "c.csv", "expires_at": tx.now + 60}
        artifacts.update(tx, artifacts.create(tx, same | alone).id, status="stored", reach="thread")
        return sorted(each.name for each in browsing.kept_artifacts(tx, ALICE, session.id, 0, 10))

    assert await database.write(listed) == ["a.csv", "c.csv", "d/b.csv"]


async def test_the_audit_trail_says_why_checks_ran(database):
    session = await database.write(lambda tx: sessions.create(tx, "shop", "UALICE", "Checked"))
    started = ChecksStarted(tree="t", names=("unit",), round=1, allowed_because="approved by UBOB")
    await database.write(lambda tx: log.append(tx, session.id, None, started))

    [trail] = [each async for each in audit.trails(database, None, session.id)]
    assert started.model_dump(mode="json").items() <= trail.records[0].items()


async def test_a_terminal_is_given_a_link_that_signs_the_operator_in(database):
    server = Server(public_url="https://smith.example.com")
    printed = await database.write(lambda tx: welcome(tx, server, on_terminal=True))
    key = re.search(r"https://smith.example.com/console/login/(\w+)", printed)[1]

    assert await database.read(lambda tx: keys.holder(tx, keys.Kind.LINK, key)) == CONSOLE_OPERATOR


@given(st.integers(1, 599), st.integers(1, 599))
def test_a_long_calls_output_is_on_some_page(start, length):
    started = CallStarted(call_id="c", intent=Intent("delegate", Effect.READ), title="", allowed_because="")
    finished = CallFinished(call_id="c", outcome="ok", text="")
    entries = [log.Entry(start, None, 0, started), log.Entry(start + length, None, 0, finished)]
    margin, shown = timeline.MARGIN_EVENTS, []
    for first in range(1, 1200, 200):
        near = [each for each in entries if first - margin <= each.seq <= first + 200 + margin]
        shown += timeline.items_of(near, range(first, first + 200), lambda _: [])

    assert any(item.shown.finished for item in shown)
