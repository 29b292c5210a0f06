"""Subcommands and inline options."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.chat.commands.command import words_of
from bot.chat.commands.parsing import AgentRequest, Mistyped, Parsed, is_stop, parse, read_request
from bot.chat.commands.registry import SUBCOMMANDS
from core.sessions.verbs.choices import Choices
from core.sessions.verbs.conversation import is_bare_yes


def reading(found):
    if isinstance(found, Parsed):
        return [found.subcommand.name, *words_of(found.typed)]
    return "typo" if isinstance(found, Mistyped) else "request and hint" if found.hint else "request"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("stop", ["stop"]),
        ("Stop.", ["stop"]),
        ("", ["help"]),
        ("use “Shop” me", ["use", "shop", "me"]),
        ("grants revoke #3", ["grants", "revoke", "#3"]),
        ("stop the retry loop", "request"),
        ("use the new client", "request"),
        ("help me find the leak", "request"),
        ("test", "request"),
        ("continue", "request"),
        ("stauts", "typo"),
    ],
)
def test_slash_text_is_a_subcommand_only_if_all_of_it_parses(text, expected):
    assert reading(parse(text, SUBCOMMANDS, is_slash=True)) == expected


@pytest.mark.parametrize(
    ("text", "to_agent", "to_others"),
    [
        ("!Stop.", ["stop"], ["stop"]),
        ("!stop now", "request and hint", "request and hint"),
        ("`!mode plan`", ["mode", "plan"], ["mode", "plan"]),
        ("stop", ["stop"], "request"),
        ("!mode plan it all", "request and hint", "request and hint"),
        ("!grants .", ["grants"], ["grants"]),
        ("!cron L\u0130ST", "request and hint", "request and hint"),
        ("!grants w\u0131den 3", "request and hint", "request and hint"),
        ("\ufeff!undo\u200b", ["undo"], ["undo"]),
        ("!mdoe plan", "typo", "typo"),
        ("!publish", "typo", "typo"),
        ("!publish is broken, see main.py", "request and hint", "request and hint"),
        ("!publish broke on index.html", "request and hint", "request and hint"),
        ("!pr 'tis not for the users'", "request and hint", "request and hint"),
        ("!pr Lower the fee", "request and hint", "request and hint"),
        ("!pr “Lower the fee”", ["pr", "lower", "the", "fee"], ["pr", "lower", "the", "fee"]),
        ('!pr "Drop "net" prices"', ["pr", "drop", "net", "prices"], ["pr", "drop", "net", "prices"]),
        ('!pr "a" is not "b"', "request and hint", "request and hint"),
        ("!deploy", "typo", "request"),
        ("!important is overused here", "request", "request"),
        ("!!!", "request", "request"),
        ("!", "request", "request"),
    ],
)
def test_in_a_thread_a_subcommand_starts_with_a_bang(text, to_agent, to_others):
    assert [reading(parse(text, SUBCOMMANDS, is_for_agent=flag)) for flag in (True, False)] == [
        to_agent,
        to_others,
    ]


@pytest.mark.parametrize("name", ["undo", "pr", "stop", "check", "fork", "diff", "compact", "mute"])
@pytest.mark.parametrize(
    "sentence",
    [
        "!{} is not needed yet",
        "!{}\nis what I typed",
        "!{}, or so I thought",
        "`!{}` is broken",
        "`!{}` and `!help`",
        '"!{}"',
        "“!{}”",
        "> !{}",
        "```\n!{}\n```",
        "don't type !{}",
    ],
)
def test_a_sentence_about_a_subcommand_is_a_message(name, sentence):
    text = sentence.format(name)

    for how in ({}, {"is_for_agent": False}, {"is_slash": True}):
        assert parse(text, SUBCOMMANDS, **how).text == text
    assert not is_stop(text)


@given(st.text(st.sampled_from("!`. \n“”stopmodeu#3é²"), max_size=20), st.booleans())
def test_any_text_is_read_as_something(text, is_for_agent):
    for found in (
        parse(text, SUBCOMMANDS, is_for_agent=is_for_agent),
        parse(text, SUBCOMMANDS, is_slash=True),
    ):
        assert isinstance(found, Parsed | Mistyped | AgentRequest)


@given(
    st.dictionaries(
        st.sampled_from(["project", "branch", "mode", "model"]),
        st.from_regex(r"[a-z][a-z0-9/.-]{0,8}", fullmatch=True),
    ),
    st.sampled_from(["{}", '"{}"', "“{}”", "`{}`"]),
    st.sampled_from([" ", "\n", "\u00a0"]),
    st.text(max_size=30),
)
def test_options_are_taken_off_the_front_and_the_rest_is_untouched(options, quoting, space, rest):
    request = f"do mode=x {rest}"
    text = (
        "".join(f"{name.title()}={quoting.format(value)}{space}" for name, value in options.items()) + request
    )
    project = options.pop("project", None)

    assert read_request(text) == AgentRequest(request, project, Choices(**options))


@pytest.mark.parametrize(
    "text", ["yes", "Yes please go ahead", "ok thanks", "LGTM!", "✅", ":+1::skin-tone-3:", "do it"]
)
def test_these_only_assent(text):
    assert is_bare_yes(text)


@pytest.mark.parametrize(
    "text", ["", "no", "thanks", "ok but use 90", "not ok", "is that ok?", "yes, and run it for staging"]
)
def test_these_say_more(text):
    assert not is_bare_yes(text)
