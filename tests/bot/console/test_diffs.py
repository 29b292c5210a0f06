"""A file's rows, colours and marks, with no service."""

import html
import math
import random
import re

from bot.console.diffs import rows, source
from bot.console.diffs.rows import Gap, Same, TextDiff
from bot.console.diffs.source import Source, page_of_file
from core.config.secrets import Secrets
from core.git.diffs import ranges_of_each

NO_SECRETS = Secrets({})
LINES = ["a = 1", "a = 2", "b = '<i>'", '"""', "def f(a):", "", "  ", "x & y", "é", "if a: b = 2"]


def text_of(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


def opened_fully(diff, window, opened, chance):
    """As someone who presses the links of every gap, until none is left."""
    for piece in diff.select(window, opened):
        if not isinstance(piece, Gap):
            yield diff.draw(piece, math.inf)
        else:
            part = (
                range(0)
                if piece.has_changes
                else chance.choice([piece.rows[:2], piece.rows[-2:], piece.rows])
            )
            yield from opened_fully(diff, piece.rows, part, chance)


async def test_the_rows_add_up_to_both_versions_however_they_are_opened(monkeypatch):
    monkeypatch.setattr(rows, "MOST_ROWS", 9)
    chance, versions = random.Random(23), []
    for _ in range(150):
        old = chance.choices(LINES, k=chance.randrange(60))
        new = list(old)
        for _ in range(chance.randint(1, 4)):
            at = chance.randint(0, len(new))
            new[at : at + chance.randrange(7)] = chance.choices(LINES, k=chance.randrange(7))
        versions.append(tuple("".join(f"{line}\n" for line in each).encode() for each in (old, new)))
    found = await ranges_of_each(versions)
    diffs = [
        TextDiff(*(Source.of("a.py", each, NO_SECRETS) for each in both), edits)
        for both, edits in zip(versions, found, strict=True)
    ]
    await source.colour([(each, len(each.lines)) for diff in diffs for each in (diff.old, diff.new)])

    for diff in diffs:
        pieces = list(opened_fully(diff, range(1000), range(0), chance))
        shown = [
            line
            for piece in pieces
            for line in (piece.lines if isinstance(piece, Same) else [*piece.removed, *piece.added])
            if line
        ]
        assert [(each.old, text_of(each.html)) for each in shown if each.old] == [
            *enumerate(diff.old.lines, 1)
        ]
        assert [(each.new, text_of(each.html)) for each in shown if each.new] == [
            *enumerate(diff.new.lines, 1)
        ]
        assert all(each.html.count("<mark>") == each.html.count("</mark>") for each in shown)


def test_a_changed_line_is_level_with_what_it_was_and_its_words_are_marked():
    old, new = Source("", ["total = price * 2"]), Source("", ["# Why", "total = cost * 2 + tax"])
    diff = TextDiff(old, new, [(range(1), range(2))])
    [edit] = (diff.draw(each, math.inf) for each in diff.select(range(9), range(0)) if len(each))
    assert [each and each.html for each in edit.removed] == [None, "total = <mark>price</mark> * 2"]
    assert [each.html for each in edit.added] == ["# Why", "total = <mark>cost</mark> * 2<mark> + tax</mark>"]


async def test_lines_hide_secrets_and_nothing_else():
    content = (
        b"s = '''\nif <b>\n'''\r\nfirst half\nsecond half\n\xe9 \xe2\x80\xae \x00 \\u202e\n" + b"x" * 5007
    )
    lines = (await page_of_file("a.py", content, Secrets({}, values=["first half\nsecond half"]), 1)).items
    assert lines[1] == '<span class="s-string">if &lt;b&gt;</span>'
    assert [text_of(each) for each in lines[3:5]] == ["[redacted]", "[redacted]"]
    assert re.findall('"spelled">(.*?)<', lines[5]) == ["\\xe9", "\\u202e", "\\x00"]
    assert "7 more characters" in lines[6]


async def test_a_text_that_the_lexer_chokes_on_stays_plain_and_the_next_is_coloured():
    """Its pattern for a method takes the square of the line."""
    awkward, next_one = Source("A.java", ["int a;", "a " * 200_000]), Source("b.py", ["import this"])
    await source.colour([(awkward, 2), (next_one, 1)])
    assert ["s-" in each for each in (awkward.html(1), next_one.html(0))] == [False, True]
