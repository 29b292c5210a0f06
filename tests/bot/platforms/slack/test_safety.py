import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.chat.text import clip, length, reveal, split_text
from bot.platforms.slack.blocks import escape, plain_pages
from core.screen.masking import mask

# Assembled here so that secret scanners don't take this file for a leak.
FILLER = "aB3" * 12
BEGIN, END = (f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END"))


def test_escape_defuses_tokens_and_bare_broadcasts():
    assert escape("<!here> &lt; @Channel @ann") == "&lt;!here&gt; &amp;lt; @\u200bChannel @ann"


def test_length_counts_utf16_units():
    assert [length(text) for text in ("", "é", "😀", "\ud800")] == [0, 1, 2, 1]


@pytest.mark.parametrize(
    ("text", "limit", "expected"),
    [("abc", 3, "abc"), ("abcd", 3, "ab…"), ("😀😀😀", 4, "😀…"), ("ab", 1, "…"), ("ab", 0, "")],
)
def test_clip_marks_the_cut(text, limit, expected):
    assert clip(text, limit) == expected


def test_split_prefers_line_ends_then_spaces():
    assert split_text("ab\ncdefg hijklmnopqr", 8) == ["ab\n", "cdefg ", "hijklmno", "pqr"]


def test_split_refuses_a_limit_that_holds_no_character():
    with pytest.raises(ValueError, match="no room"):
        split_text("😀", 1)


@given(st.text("ab \n😀"), st.integers(2, 12))
def test_split_loses_nothing_and_keeps_within_the_limit(text, limit):
    pieces = split_text(text, limit)
    assert "".join(pieces) == text
    assert all(0 < length(piece) <= limit for piece in pieces)


@given(st.text("x&<>😀", min_size=1, max_size=6))
def test_plain_pages_never_split_an_entity(unit):
    pages = plain_pages(unit * 2_000)
    assert "".join(pages) == escape(unit * 2_000)
    assert all(length(page) <= 3_900 and not re.search("&(?!amp;|lt;|gt;)", page) for page in pages)


def test_blank_text_gives_no_plain_pages():
    assert plain_pages(" \n") == []


@pytest.mark.parametrize("kind", ["ghp_", "github_pat_", "glpat-", "xoxb-", "sk-", "eyJhbG.eyJzdW."])
def test_a_masked_token_still_shows_its_kind(kind):
    assert mask(f"KEY={kind}{FILLER};make") == f"KEY={kind}••••;make"


def test_only_the_password_of_a_url_is_masked():
    assert mask("psql postgres://ann:hunter2@db:5432/x") == "psql postgres://ann:••••@db:5432/x"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\\n", "\n+", "\n    "])
def test_a_private_key_loses_its_body(newline):
    assert mask(newline.join([BEGIN, FILLER, FILLER + "==", END])) == newline.join(
        [BEGIN, "••••", "••••==", END]
    )


@pytest.mark.parametrize(
    "command",
    [
        "git checkout task-1234567890123456789012 sk-learn-is-a-library-for-python",
        "curl https://ann:$(whoami)@example.com https://ann:$TOKEN@example.com",
        f"echo {BEGIN}\nrm aVeryLongFileName123\n{END}",
        f"echo {BEGIN}\n/usr/local/bin/deploy\n{END}",
    ],
)
def test_commands_dressed_as_secrets_stay_readable(command):
    assert mask(command) == command


@given(st.lists(st.sampled_from([BEGIN, FILLER, "ghp_", "https://a:", "@", *" \n;|&$()`'\"<>\\*/#"])))
def test_masking_hides_no_shell_syntax_and_no_word(fragments):
    def outline(text):
        return re.sub(r"[\w•:-]+", "w", text)

    text = "".join(fragments)
    assert outline(mask(text)) == outline(text)


def test_reveal_spells_out_what_cannot_be_seen():
    assert reveal("é😀\t\n\r\x1b\u202e\u200b\u00a0\u3164\U000e0041") == (
        "é😀\t\n" + r"\r\x1b\u202e\u200b\xa0\u3164\U000e0041"
    )
