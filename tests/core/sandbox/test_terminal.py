import random
from itertools import pairwise

import pytest

from core.config.secrets import Secrets
from core.sandbox.background import Reader
from core.sandbox.commands import result_of
from core.sandbox.processes import Bounds, Process
from core.sandbox.terminal import MOST_PADDING, as_displayed
from tests.core.workspace.bench import SECRET, SECRETS


@pytest.mark.parametrize(
    ("printed", "left"),
    [
        ("\x1b[1;38;5;196mred\x1b(B\x1b[m \x1b[?25l\x07\n", "red \n"),
        ("\x1b]0;title\x07\x1b]8;;https://a.test\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b]never ended\nnext\x1b\n", "never ended\nnext\n"),
        ("one \r\n\ttwo\r\r\n\r\nthree\x0c\r", "one \n\ttwo\n\nthree\x0c"),
        (" 10%\r 50%\r100%\nDone\n", "100%\nDone\n"),
        ("Downloading\rOK         \n", "OK\n"),
        ("abcdef\rXY", "XYcdef"),
        ("Wait |\b/\b-\b \bdone", "Wait done"),
        ("long line\r\x1b[Kshort\n", "short\n"),
        ("long line\x1b[2K\x1b[1Gshort", "short"),
        ("long line\x1b[4D\x1b[1K!", "     !ine"),
        ("a \x1b[01;31m\x1b[Kmatch\x1b[m\x1b[K \n", "a match \n"),
        (
            "a: 1%\nb: 1%\n\x1b[2A\x1b[2Ka: done\r\x1b[2B\x1b[1A\x1b[2Kb: done\r\x1b[1BEnd",
            "a: done\nb: done\nEnd",
        ),
        ("kept\na\nb\nc\x1b[2F\x1b[Jnew\n", "kept\nnew\n"),
        ("Step \x1b7one\x1b8two\x1b[3Cend", "Step two   end"),
        ("error\n\x1b[H\x1b[2J\x1b[3Jagain\x1b[9A\rAGAIN", "error\nAGAIN"),
        (f"{SECRET[:5]}\x1b[1m{SECRET[5:]}\rover", "overacted]"),
        (f"{SECRET[:5]}?\b{SECRET[5:]}", "[redacted]"),
    ],
)
def test_what_a_terminal_would_leave(printed, left):
    assert as_displayed(printed, SECRETS) == left


@pytest.mark.parametrize(
    "piece", ["x\b", "xx\x1b[1K\r\x1b[999999999C", "\x1b[499Cx\n", "\x1b]", "\x1b[1;", "\r"]
)
def test_a_flood_of_codes_stays_small(piece):
    printed = "x" * 100_000 + piece * 30_000
    assert len(as_displayed(printed, SECRETS)) <= len(printed) + MOST_PADDING


@pytest.mark.parametrize("printed", ["URL:KEY-12345678@\x1b[1mHOST", "U\x1b[mRL:KEY-12345678@HOST"])
def test_a_coloured_secret_that_holds_another_is_redacted_whole(printed):
    process = Process(Bounds(1))
    process.output.add(f"a {printed} b".encode())
    result = result_of(process, Secrets({}, values=["KEY-12345678", "URL:KEY-12345678@HOST"]))
    assert result.screen == result.output == "a [redacted] b"


def test_reads_that_end_anywhere_show_every_final_line_and_no_part_of_a_code_or_secret():
    pick = random.Random(18)
    secrets = Secrets({}, values=["KEY-12345678", "PEM-1234\nPEM-5678", "URL:KEY-12345678@HOST"])
    pieces = [
        *("word ", "漢", "\n", "\r\n", "\r\x1b[K", "\x1b[32m", "\x1b]0;title\x1b\\", "\n\x1b[1A\x1b[2K"),
        *("KEY-12345678", "KEY-1\x1b[1m2345678", "PEM-1234\r\nPEM-\x1b[0m5678"),
        *(
            "URL:KEY-12345678@HOST",
            "URL:KEY-12345678@\x1b[01;31m\x1b[KHOST",
            "\x1b[1mURL\x1b(B:KEY-12345678@HOST",
        ),
    ]
    for _ in range(300):
        printed = "".join(pick.choices(pieces, k=12)).encode()
        cuts = [0, *sorted(pick.choices(range(len(printed)), k=6)), len(printed)]
        reader = Reader(secrets)
        reads = [reader.read(printed[start:end], 0, True) for start, end in pairwise(cuts)]
        shown = "\n".join([*reads, reader.read(b"", 0, False)])
        assert set(shown) <= set("word 漢\n[redacted]")
        assert set(as_displayed(printed.decode(), secrets).split("\n")) <= {"", *shown.split("\n")}
