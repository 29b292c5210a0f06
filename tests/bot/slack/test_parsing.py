"""Subcommands and inline options."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.slack.commands.parsing import Mistyped, Parsed, in_message, in_slash_command
from bot.slack.inbound.options import Request, read_request
from core.sessions.verbs.choices import Choices
from core.sessions.verbs.conversation import is_bare_yes


def reading(found):
    if isinstance(found, Parsed):
        return [found.command.name, *found.arguments]
    return "typo" if isinstance(found, Mistyped) else "request"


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
    assert reading(in_slash_command(text)) == expected


@pytest.mark.parametrize(
    ("text", "to_agent", "to_others"),
    [
        ("!stop now", ["stop"], ["stop"]),
        ("`!mode plan`", ["mode", "plan"], ["mode", "plan"]),
        ("stop", ["stop"], "request"),
        ("!mode plan it all", "typo", "typo"),
        ("!deploy", "typo", "request"),
        ("!important is overused here", "request", "request"),
        ("!!!", "request", "request"),
        ("!", "request", "request"),
    ],
)
def test_in_a_thread_a_subcommand_starts_with_a_bang(text, to_agent, to_others):
    assert [reading(in_message(text, is_for_agent=flag)) for flag in (True, False)] == [to_agent, to_others]


@given(st.text(st.sampled_from("!`. \n“”stopmodeu#3é²"), max_size=20), st.booleans())
def test_any_text_is_read_as_something(text, is_for_agent):
    for found in (in_message(text, is_for_agent=is_for_agent), in_slash_command(text)):
        assert isinstance(found, Parsed | Mistyped | None)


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

    assert read_request(text) == Request(request, project, Choices(**options))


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
