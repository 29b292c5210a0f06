"""What is shown of a reply or of a command's output, wherever it has got to."""

import base64
import random
import re
import string

import pytest

from core.agent.live import LONGEST_DRAFT, shown_of
from core.config.secrets import Secrets, encoded_forms
from core.models.transcript import Draft, ToolSpec
from core.sandbox.commands import broken_off
from core.sandbox.processes import Capture
from core.sandbox.watching import READ_BYTES, SHOWN_CHARACTERS, Watch, tail_of
from core.screen.masking import mask

# Only secrets have these, so a single one that shows is a leak.
TELLING = "QZJX789"
NONE = Secrets({})
TOOLS = [ToolSpec("bash", "", {"properties": {"command": {"type": "string"}}})]


def some(chance, length):
    return "".join(chance.choices(TELLING, k=length))


def secrets_of(chance):
    """The service's own, and texts that hold a secret: those, and some that only look like one."""
    word, other = some(chance, 14), some(chance, 10)
    lines = "\n".join(some(chance, 20) for _ in range(3))
    # The second goes on where the first ends, and the third ends as the first begins.
    plain = [word, f"{word} {other}", f"{other}{word[:3]}", f"{some(chance, 5)} é/{some(chance, 6)}", lines]
    encoded = encoded_forms(plain[3:4])
    key = "\n".join(some(chance, 64) for _ in range(3))
    shaped = [
        f"ghp_{some(chance, 36)}",
        f"AKIA{some(chance, 16)}",
        f"https://me:{some(chance, 6)}.{some(chance, 6)}@db.internal/",
        f"api_key = '{some(chance, 4)}a1b2c3d4e5f6{some(chance, 20)}'",
        f"-----BEGIN PRIVATE KEY-----\n{key}\n-----END PRIVATE KEY-----",
    ]
    known = [*plain, base64.b64encode(plain[3].encode()).decode(), *chance.sample(encoded, 2)]
    return Secrets({}, values=[*plain, *encoded]), [*known, *shaped]


def as_printed(chance, secret):
    at = chance.randrange(1, len(secret))
    # As `grep --color` marks a match.
    coloured = f"{secret[:at]}\x1b[01;31m\x1b[K{secret[at:]}\x1b[m\x1b[K"
    return chance.choice([secret, secret.replace("\n", "\r\n"), coloured, f"\x1b[1m{secret}\x1b[0m"])


def assert_hidden(shown, source):
    assert not re.search(f"[{TELLING}]", shown), (shown[-200:], source[-200:])


@pytest.mark.parametrize("seed", range(6))
def test_no_part_of_a_secret_shows_at_any_moment(seed):
    chance = random.Random(seed)
    secrets, texts = secrets_of(chance)
    for secret in texts:
        reply = f"so {secret} is it. "
        for stop in range(len(reply) + 1):
            assert_hidden(shown := shown_of(Draft(list(reply[:stop])), secrets), reply[:stop])
        assert shown == mask(secrets.redact(reply))

        before = chance.choice(["", "one\n", "50%\r", "a\nb\nc\n\x1b[3A\n"])
        printed = f"{before}so {as_printed(chance, secret)} is it\n".encode()
        kept = Capture(1000, 0)
        for stop in range(len(printed)):
            kept.add(printed[stop : stop + 1])
            assert_hidden(shown := tail_of(printed[: stop + 1], False, secrets), printed[: stop + 1])
            assert_hidden(mask(broken_off(kept, secrets)), printed[: stop + 1])
        assert " is it" in shown


@pytest.mark.parametrize("seed", range(3))
async def test_no_part_of_a_secret_shows_where_a_limit_cuts_it(seed):
    chance = random.Random(seed)
    secrets, texts = secrets_of(chance)
    for secret in texts:
        cut, printed = chance.randrange(1, len(secret)), as_printed(chance, secret)
        reply = f"{'a ' * LONGEST_DRAFT}"[: LONGEST_DRAFT - cut - 1] + f" {secret} {'b ' * 300}"
        assert_hidden(shown := shown_of(Draft([reply]), secrets), secret)
        assert shown.endswith("when the reply is whole.")

        # The second filler leaves so little on the screen that the start of what is read would show.
        for limit, filler in (
            (SHOWN_CHARACTERS, "line\n"),
            (READ_BYTES, f"{'wait ' * 200}\r" * 30 + "\x1b[2Kline\n"),
        ):
            rest = (filler * (limit // len(filler) + 1))[cut - limit + 6 :]
            watch = Watch("", output=Capture(chance.choice([0, 50, 10**6]), 10**6))
            watch.output.add(f"first\n{printed}\n{rest}done\n".encode())
            assert_hidden(shown := await watch.tail(secrets), printed)
            assert shown.endswith("line\ndone\n")
            assert len(shown) <= SHOWN_CHARACTERS + 2


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("tests/test_a.py ....", "tests/test_a.py ...."),
        ("Connecting...", "Connecting..."),
        ("\r1/3\r2/3\r3/", "2/3"),
        ("\r1/3\r2/3\r", "2/3"),
        ("\x1b[32mok\x1b[0m\n\x1b[3", "ok\n"),
        ("正在编译", "正在编译"),
        ("\rgot 10%" * 12_000 + "\rgot 11%\rgot", "…\ngot 11%"),
    ],
    ids=range(7),
)
def test_progress_shows_before_its_line_ends(printed, shown):
    assert tail_of(printed.encode(), len(printed) > 90_000, NONE) == shown


@pytest.mark.parametrize(
    "hidden",
    [
        "<think>Q</think>",
        "[THINK]Q[/THINK]",
        '<tool_call>\n{"name": "bash", "arguments": {"command": "Q"}}\n</tool_call>',
        "<function=bash>\n<parameter=command>Q</parameter></function>",
        '[TOOL_CALLS]bash[ARGS]{"command": "Q"}',
        '{"name": "bash", "arguments": {"command": "Q"}}',
        '```json\n[{"name": "bash", "arguments": {"command": "Q"}}]\n```',
        "<bash>\n<command>Q</command></bash>",
        "<|im_end|>Q",
    ],
)
def test_reasoning_and_calls_never_show(hidden):
    reply = f"Let me look.\n{hidden}\n"
    for stop in range(len("Let me look.\n"), len(reply) + 1):
        shown = shown_of(Draft([reply[:stop]], TOOLS), NONE)
        assert re.fullmatch(r"Let me (look\.\s*(`{1,3}(json)?\s*)?)?", shown), reply[:stop]


@pytest.mark.parametrize(
    ("reply", "is_expected"),
    [
        ("<think>Q and Q</think>It is so. ", False),
        ("Q and Q\n</think>\nIt is so. ", True),
        ("analysisQ and Q assistantfinalIt is so. ", False),
        (
            "<|channel|>analysis<|message|>Q Q<|end|><|start|>assistant<|channel|>final<|message|>It is so. ",
            False,
        ),
    ],
)
def test_an_answer_shows_only_after_its_reasoning(reply, is_expected):
    for stop in range(len(reply) + 1):
        shown = shown_of(Draft([reply[:stop]], TOOLS, is_expected), NONE)
        assert "It is so. ".startswith(shown), reply[:stop]
    assert shown.startswith("It is")


def test_code_in_an_answer_is_no_call():
    reply = (
        'Use `<think>` if a < b:\n```json\n{"name": "shop", "version": 1}\n```\n'
        + string.ascii_lowercase * 20
        + " "
    )
    assert shown_of(Draft([reply], TOOLS), NONE) == reply
