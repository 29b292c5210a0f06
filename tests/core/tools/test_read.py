import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.config.secrets import Secrets
from core.errors import ThreadsmithError
from core.tools.files import read
from core.tools.files.conventions import Conventions
from core.tools.files.read import LARGEST_PAGE, LONGEST_LINE
from core.tools.files.text_file import decode
from tests.core.workspace.bench import SECRET, SECRETS, put

LINES = st.lists(st.text("ab \t\f\v\x85\u2028é🙂", max_size=8), min_size=1, max_size=20)


def page(content, first, most, secrets):
    return read.page(decode("file", content, None, Conventions(), secrets), first, most, secrets).text


@given(LINES, st.sampled_from(["\n", "\r\n"]), st.integers(1, 7))
def test_following_the_offsets_gives_every_line_once(lines, line_end, limit):
    content, shown, offset = "".join(line + line_end for line in lines).encode(), [], 1
    while offset:
        shown += page(content, offset, limit, SECRETS).split("\n")
        more = re.fullmatch(r"\[Lines .* offset=(\d+)\.\]", shown[-1])
        offset = more and shown.pop() and int(more[1])
    assert shown == [f"{number}\t{line}" for number, line in enumerate(lines, 1)]


@given(st.binary())
def test_any_bytes_come_out_as_text_that_can_be_stored(content):
    assert b"\0" not in page(b"text" * 2000 + b"\n" + content, 1, 100, SECRETS).encode()


def test_a_page_is_bounded_and_no_cut_splits_a_secret():
    text = page(f"{'x' * (LONGEST_LINE - 12)}{SECRET} and more\n".encode() * 100, 1, 2000, SECRETS)
    assert len(text.encode()) < LARGEST_PAGE + 100 and "s3cret" not in text
    assert text.endswith("[Lines 1-24 of 100. Continue with offset=25.]")


async def test_what_cannot_be_read_says_what_to_do(bench, agent):
    put(bench.checkout, {"empty": "", "image": b"\x89PNG\0", "huge": ""})
    with (bench.checkout / "huge").open("wb") as file:
        file.truncate(10**10)
    assert await agent.text("read", path="empty") == "(The file is empty.)"
    assert (
        await agent.text("read", path="image")
        == "image is a binary file of 5 bytes. Inspect it with a command."
    )
    for path, advice in {"shop": "is a folder", "nope": "doesn't exist", "huge": "Use a command"}.items():
        with pytest.raises(ThreadsmithError, match=advice):
            await agent.call("read", path=path)
    with pytest.raises(ThreadsmithError, match="ends at line 1"):
        await agent.call("read", path="README.md", offset=2)


async def test_a_subfolders_instructions_are_appended_once(bench, agent):
    put(bench.checkout, {"AGENTS.md": "Root", "shop/AGENTS.md": "Use cents."})
    notes = "\n\n[The repository's notes for shop/, from shop/AGENTS.md:]\nUse cents."
    assert await agent.text("read", path="shop/rates.py") == "1\tFREE_FROM = 100" + notes
    assert await agent.text("read", path="shop/rates.py") == "1\tFREE_FROM = 100"


async def test_instructions_are_bounded_and_never_a_way_around_a_rule(bench, agent):
    put(bench.checkout, {"a/file": "a", "a/AGENTS.md": "x" * 100_000, "b/file": "b", "keys": "private"})
    (bench.checkout / "b/AGENTS.md").symlink_to("../keys")
    agent.forbidden = ("keys",)
    assert await agent.text("read", path="b/file") == "1\tb"
    text = await agent.text("read", path="a/file")
    assert len(text) < 9000 and text.endswith("[Cut here. Read a/AGENTS.md for the rest.]")


def test_lines_keep_their_numbers_after_a_secret_of_several_lines():
    secrets = Secrets({}, values=["first half\nsecond half"])
    assert page(b"first half\r\nsecond half\r\nend\r\n", 1, 9, secrets) == "1\t[redacted]\n2\t\n3\tend"


async def test_no_encoding_takes_a_secret_past_redaction(bench, agent):
    put(bench.checkout, {"wide": SECRET.encode("utf-16"), "narrow": f"{SECRET}\n"})
    assert await agent.text("read", path="wide") == "1\t[redacted]"
    with pytest.raises(ThreadsmithError, match="is not in utf-16-le"):
        await agent.call("read", path="narrow", encoding="utf-16le")
