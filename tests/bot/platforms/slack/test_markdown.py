import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.chat.text import length
from bot.platforms.slack.markdown.pages import BlockPage, render
from tests.standins.slack.blocks import accept_blocks

READER = MarkdownIt("commonmark").enable("table")
LIVE = re.compile(r"<[!@#]|@(here|channel|everyone)")
WORD = re.compile(r"w\d+w")


def text(words, **style):
    return {"type": "text", "text": words} | ({"style": style} if style else {})


def link(url, label):
    return {"type": "link", "url": url, "text": label}


def part(kind, *leaves):
    return {"type": f"rich_text_{kind}", "elements": list(leaves)}


def rich(*parts):
    return {"type": "rich_text", "elements": list(parts)}


def markdown(source):
    return {"type": "markdown", "text": source}


def blocks_of(source):
    return [block for page in checked(source) for block in page.blocks]


def leaves_of(block):
    return [leaf for element in block["elements"] for leaf in element["elements"]]


def tokens_of(source):
    return [inner for token in READER.parse(source) for inner in [token, *(token.children or [])]]


def shown(block):
    """What a reader can see or click. Slack is assumed to drop HTML."""
    if block["type"] == "rich_text":
        return "".join(leaf["text"] + leaf.get("url", "") for leaf in leaves_of(block))
    visible = (token for token in tokens_of(block["text"]) if not token.type.startswith(("html", "inline")))
    return "".join(token.info + token.content + token.attrs.get("href", "") for token in visible)


def checked(source):
    pages = render(source)
    for page in pages:
        accept_blocks(page.blocks + [{"type": "divider"}] * 5)
        assert page.blocks and page.plain.strip()
        written = [block["text"] for block in page.blocks if block["type"] == "markdown"]
        assert sum(map(length, written)) <= 10_000
        for each in written:
            assert not LIVE.search(each)
            assert each.count("```") % 2 == 0
            assert "image" not in {token.type for token in tokens_of(each)}
        inert = [leaf for block in page.blocks if block["type"] == "rich_text" for leaf in leaves_of(block)]
        assert {leaf["type"] for leaf in inert} <= {"text", "link"}
        assert sum(length(leaf["text"]) for leaf in inert) <= 10_000
    return pages


@pytest.mark.parametrize("source", ["", " \n\t\n", "\u00a0", "\t\u00a0"])
def test_nothing_gives_no_pages(source):
    assert render(source) == []


def test_an_ordinary_answer_is_sent_as_written():
    answer = (
        "# Done\n\nNow **free** if `total < 80 && List<T>`, see [the docs](https://example.com/a).\n\n"
        "1. Run\n   ```sh\n   make test\n   ```\n2. Ship\n\n> Quoted\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n"
        "```html\n<div>&nbsp;</div>\n```"
    )
    assert checked(answer) == [BlockPage([markdown(answer)], answer)]


def test_mentions_become_inert_and_their_neighbours_stay_markdown():
    source = "Before\n\n**Hey** <!channel> @here `<@U1>`\n\nAfter"
    inert = part("section", text("Hey", bold=True), text(" <!channel> @here "), text("<@U1>", code=True))
    assert checked(source) == [BlockPage([markdown("Before"), rich(inert), markdown("After")], source)]


@pytest.mark.parametrize(
    "source", ["&#60;!channel>", "<\\!here>", "&commat;here", "@**everyone**", "[x](!channel)", "[x](@U1)"]
)
def test_a_disguised_mention_is_inert_too(source):
    assert [block["type"] for block in blocks_of(source)] == ["rich_text"]


@pytest.mark.parametrize("code", ["<!DOCTYPE html>\n\t<@U1>", "a &amp; b", "```py\nx\n```"])
def test_code_that_slack_might_alter_is_preformatted_exactly(code):
    assert blocks_of(f"````\n{code}\n````") == [rich(part("preformatted", text(code)))]


@pytest.mark.parametrize("source", ["```\nx = 1", "~~~\nx = 1\n~~~", "    x = 1", "```\r\nx = 1\r\n```"])
def test_every_kind_of_code_gets_a_balanced_fence(source):
    assert blocks_of(source) == [markdown("```\nx = 1\n```")]


def test_an_unclosed_fence_in_a_list_keeps_its_place():
    assert blocks_of("3. one\n   - two\n     ```\n     code\n4. three") == [
        rich(
            part("section", text("3. one\n    • two")),
            part("preformatted", text("code")),
            part("section", text("4. three")),
        )
    ]


def test_an_image_becomes_a_link():
    assert blocks_of("![chart](https://example.com/c.png?q=1)") == [
        rich(part("section", link("https://example.com/c.png?q=1", "chart")))
    ]


def test_a_reference_link_works_wherever_its_definition_is():
    url = "https://example.com/a"
    assert blocks_of(f"See [docs][1].\n\n[1]: {url}") == [
        rich(part("section", text("See "), link(url, "docs"), text("."))),
        rich(part("section", text("[1]: "), link(url, url))),
    ]


def test_html_and_relative_links_are_shown_as_text():
    assert blocks_of("<details>List<T> in [cart](src/cart.py)</details>") == [
        rich(part("section", text("<details>List<T> in cart (src/cart.py)</details>")))
    ]


@pytest.mark.parametrize("row", ["| `x | y` |", "\\|| y"])
def test_a_table_that_would_drop_cells_is_preformatted(row):
    table = f"| a |\n|---|\n{row}"
    assert blocks_of(table) == [rich(part("preformatted", text(table)))]


def test_long_code_is_split_between_lines_into_balanced_fences():
    code = "".join(f"\tline_{number:04} = '😀'\n" for number in range(900))
    first, second = checked(f"Here:\n```python\n{code}```")
    assert first.plain.startswith("Here:\n\n```python\n") and second.plain.startswith("```python\n")
    tokens = [token for page in (first, second) for token in READER.parse(page.blocks[0]["text"])]
    assert "".join(token.content for token in tokens if token.type == "fence") == code


def test_long_code_with_a_mention_arrives_whole():
    code = "notify('<!here>')\n" * 1_000 + "end"
    assert "".join(map(shown, blocks_of(f"```\n{code}\n```"))) == code


@pytest.mark.parametrize("line", ["x" * 30_000, "😀" * 30_000, "word " * 6_000 + "end"], ids=len)
def test_one_huge_line_arrives_whole(line):
    pages = checked(line)
    assert "".join(shown(block) for page in pages for block in page.blocks) == line
    assert "".join(page.plain for page in pages) == line


@pytest.mark.parametrize(("count", "expected_pages"), [(40, 2), (400, 19)])
def test_many_headings_are_spread_over_pages_and_stay_with_their_text(count, expected_pages):
    source = "\n\n".join(f"## Part {number}\n\nText" for number in range(count))
    pages = checked(source)
    assert "\n\n".join(page.plain for page in pages) == source
    assert [page.plain[:3] for page in pages] == ["## "] * expected_pages


def test_a_split_table_repeats_its_header():
    header = ["| n | name |", "|---|---|"]
    rows = [f"| {number} | {'x' * 100} |" for number in range(250)]
    blocks = blocks_of("\n".join(header + rows))
    tables = [table.split("\n") for block in blocks for table in block["text"].split("\n\n")]
    assert [table[:2] for table in tables] == [header] * 4
    assert [row for table in tables for row in table[2:]] == rows


def test_a_long_list_is_split_between_items():
    source = "\n".join(f"{number}. {'x' * 50}\n     - detail" for number in range(1, 301))
    pages = checked(source)
    assert "\n".join(block["text"] for page in pages for block in page.blocks) == source
    assert [page.plain[0].isdigit() for page in pages] == [True] * 3


@pytest.mark.parametrize("unit", ["> ", "- ", "> 1. ", "[", "![", "*a **a ", "> # a\nb\n"])
def test_pathological_nesting_loses_nothing(unit):
    assert WORD.findall("".join(map(shown, blocks_of(unit * 500 + "w1w\n\nw2w")))) == ["w1w", "w2w"]


MARKS = [
    *[
        "\n",
        "\n\n",
        "\n  ",
        "\n    ",
        " ",
        "\t",
        "\r",
        "\n# ",
        "\n- ",
        "\n1. ",
        "\n> ",
        "> ",
        "- ",
        "\n---\n",
    ],
    *["```", "\n```\n", "\n```§\n", "\n~~~\n", "`", "*", "**", "_", "~~", "\\", "|", "[", "]", "(", ")", "<"],
    *["\n\n|§|§|\n|-|-|\n", "|§|§|§|\n", "![§](https://e.com/§)", '[§](§ "§")', "[§][r]", "\n\n[r]: §\n"],
    *["<!channel>", "<@U1>", "@here", "&lt;", "<b §>", "<!-- § -->", "<https://e.com/§>", "!", "😀", "\0"],
    *["§", " § ", "§\n", "long § " * 700, "§\n" * 300],
]


@given(st.lists(st.sampled_from(MARKS) | st.text(max_size=3), max_size=30))
def test_any_markdown_becomes_valid_pages_that_lose_no_text_and_ping_nobody(marks):
    numbers = itertools.count()
    source = re.sub("§", lambda _: f"w{next(numbers)}w", "".join(marks))
    pages = checked(source)
    words = set(WORD.findall(source))
    assert words <= set(WORD.findall("".join(shown(block) for page in pages for block in page.blocks)))
    assert words <= set(WORD.findall("".join(page.plain for page in pages)))
