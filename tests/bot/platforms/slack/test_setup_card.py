"""What the card of a drafted setup shows."""

from bot.chat.present import setups
from bot.platforms.slack.blocks import render
from core.sessions.events import SetupProved
from tests.standins.slack.reading import nodes


def shown(**fields):
    draft = SetupProved(
        draft_id="d", toml='build = "make"', commit="0" * 40, results=("a: 1 passed",), **fields
    )
    (card,) = render(setups.card(draft, "shop", "ses_1", is_private=False, by=None))
    texts = [node["text"] for node in nodes(list(card.blocks)) if isinstance(node.get("text"), str)]
    assert max(map(len, texts)) <= 3000
    return "\n".join(texts), card.plain


def commands(count):
    return "\n".join(f"# check {number}, from inference\npytest folder{number}" for number in range(count))


def test_the_commands_that_the_trial_ran_are_shown_whole():
    blocks, plain = shown(inherited=commands(200))

    assert commands(200) in blocks and commands(200) in plain
    assert "console shows all" not in blocks


def test_where_slack_has_no_room_it_says_where_the_rest_is():
    blocks, _ = shown(inherited=commands(2000))

    assert commands(200) in blocks and "console shows all" in blocks and len(blocks) < 13_000


def test_with_no_admin_it_names_the_ways_to_accept():
    assert all(move in shown()[0] for move in ("`threadsmith login`", "`admins`"))
    assert "threadsmith login" not in shown(admins=("UCAROL",))[0]
