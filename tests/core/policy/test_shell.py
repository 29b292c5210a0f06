import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.policy.shell import covers, mentions, plain_commands, suggest_prefixes


@pytest.mark.parametrize(
    ("command", "parts"),
    [
        ("pytest -q tests", [("pytest", "-q", "tests")]),
        ("a && b || c; d | e\n\nf;\n", [(name,) for name in "abcdef"]),
        (r"""a 'b $c' "d \" \x" e\ f g'h'"i" ''""", [("a", "b $c", 'd " \\x', "e f", "ghi", "")]),
        ("a 2>&1 | b >/dev/null 2> /dev/null", [("a",), ("b",)]),
        ("git diff \\\n  HEAD~1 --stat=80 -5 é", [("git", "diff", "HEAD~1", "--stat=80", "-5", "é")]),
        ('git commit -m "One\n\nTwo; three"', [("git", "commit", "-m", "One\n\nTwo; three")]),
        ('grep "end$" x', [("grep", "end$", "x")]),
    ],
)
def test_plain_commands_are_split_into_words(command, parts):
    assert plain_commands(command) == parts


@pytest.mark.parametrize(
    "command",
    [
        *["", " ", "a $(b)", "a `b`", 'a "$(b)"', "a $B", 'a "${B}"', "a $'b'", "a $((1))", "a <(b)"],
        *["a > b", "a < b", "a >/dev/null/../b", "a >&2", "a <<E\nb\nE", "a <<< b", "a |& b", "a &"],
        *["A=1 a", "A=1", "export A=1", "(a)", "{ a; }", "! a", "time a", "a() { b; }", "if a; then b; fi"],
        *["a 'b", "a &&", "a ;; b", "a\n&& b", "a *.py", "a {b,c}", "a ~", "a b=~", "a # b", "a\rb"],
        *["a b\\\nc", "a\n\\b", "a \\ #; b", "a >/dev/null b", "a\0", "a \ud800"],
        *["printf -v 'x[$(b)]' 1", "test -v 'x[$(b)]'", "read 'x[$(b)]'"],
    ],
    ids=ascii,
)
def test_anything_else_is_not_plain(command):
    assert plain_commands(command) is None


def calls_made_by_bash(script):
    """Runs the script with no programs to find, once with every call succeeding and once failing."""
    recorder = 'command_not_found_handle() { printf "%s\\0" "$@" >> "$PATH/$BASHPID"; return $STATUS; }\n'
    with TemporaryDirectory() as work, TemporaryDirectory() as log:
        for status in "01":
            subprocess.run(
                [shutil.which("bash"), "--norc", "-c", recorder + script],
                env={"PATH": log, "HOME": work, "STATUS": status},
                cwd=work,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=30,
            )
        return {tuple(path.read_bytes().decode().split("\0")[:-1]) for path in Path(log).iterdir()}


FRAGMENTS = [
    *["a", " b", " -c", " 1", " 'a b'", ' "a;b"', " && a", " || b", "; a", " | b", "\na", " 2>&1"] * 4,
    *["\\\n", "\\ ", "\\'", '"\\""', '"\\a"', "''", '""', '"a$"', "é", "{}", *" \t\n\\'\"#=~!$*{},]&|;"],
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=8))
def test_plain_commands_agree_with_bash(fragments):
    command = "a" + "".join(fragments)
    if parts := plain_commands(command):
        assert calls_made_by_bash(command) == set(parts)
        assert all(mentions(command, part[0]) for part in parts if part[0].isalpha())
    prefixes = suggest_prefixes(command)
    assert covers(prefixes, command) == bool(prefixes)


@pytest.mark.parametrize(
    "command",
    [
        *["§", "ls && § -auto-approve | cat", "echo $(§)", 'echo "`§`"', "echo `echo \\`§\\``", "cat <(§)"],
        *["(§) &", "for x in 1; do §; done", "f() { §; }", "X=$(§)", "echo ${X:-`§`}", "! §", "A=1 §"],
        *["bash -c '§'", 'sh -euo pipefail -c "ls; §"', "eval '§'", "eval §", "trap '§' EXIT"],
        *["bash <<E\n§\nE", "ls && sh <<'E'\n§\nE", "bash <<< '§'", "echo '§' | sh", "cat <<E\n`§`\nE"],
        *["env -u B A=1 §", "sudo -u ann §", "time nohup §", "command §", "exec §", "timeout -k 1 5m §"],
        *["env -S '§'", "sudo bash -c 'nice §'", "echo apply | xargs terraform", "xargs -I % terraform %"],
        *[r"find . -exec § \;", "uv run --no-sync §", "docker run -it image §", "ssh host 'cd x; §'"],
        *["/usr/bin/§", "\\§", "'terra'form \"apply\"", "terra\\form app\\ly", "terra\\\nform apply"],
        *["terraform -chdir=x apply", "terraform >log apply", "ls && terraform 2>&1 apply", ">log §"],
        *["$TF apply", "terraform $ACTION", "terra?orm apply", "{terraform,apply}", 'eval "$X"'],
        *["ls\n\\§", "echo \\ #; §", "echo 'unclosed", "python -c 'import os; os.system(\"§\")'"],
    ],
)
def test_a_command_that_might_run_the_prefix_mentions_it(command):
    assert mentions(command.replace("§", "terraform apply"), "terraform apply")


@pytest.mark.parametrize(
    "command",
    [
        *["", "echo §", "grep -r '§' .", "ls # §", "terraform plan", "terraform plan -out apply", "my§"],
        *["sudo echo §", "bash -c 'echo §'", "cat > notes <<'E'\n§ $(§)\nE", "cat <<E\n§\nE", "bash x.sh"],
        *['for f in *.py; do wc -l "$f"; done', "timeout 60 pytest $ARGS 2>&1 | tail -5", "export A=$B"],
        *["source .venv/bin/activate && python -c 'print(1)'", "[ -f x ] && ls ~/x", "ls | xargs -n1 wc"],
        *["command -v terraform", "find . -name '*.tf' -exec wc -l {} +", '"$VENV/bin/pytest" -q'],
        *["python - <<'E'\nprint('a b')\nE", "echo `date` $(pwd)", "uv run pytest -k 'a or b'"],
    ],
)
def test_a_command_that_cannot_run_the_prefix_does_not_mention_it(command):
    assert not mentions(command.replace("§", "terraform apply"), "terraform apply")


@pytest.mark.parametrize(
    ("command", "prefix", "expected"),
    [
        ("git -C x -c a=b push", "git push", True),
        ('git commit -m "push"', "git push", False),
        ("git stash push", "git push", False),
        ('git -C "$DIR" status', "git push", False),
        ("git push origin main --force", "git push --force", True),
        ("git push origin main", "git push --force", False),
        ("rm -f -r x", "rm -rf", True),
        ("rm -f x", "rm -rf", False),
        ("git rm x", "rm", False),
        ("python3 -m pip install x", "pip install", True),
        ("bash ./deploy.sh", "deploy.sh", True),
        ("export A=1", "export", True),
    ],
)
def test_options_may_stand_between_the_words_of_a_prefix(command, prefix, expected):
    assert mentions(command, prefix) == expected


@pytest.mark.parametrize(
    "command",
    [
        "a " * 500_000,
        "$(" * 5_000 + ")" * 5_000,
        "eval " * 5_000,
        "env " * 5_000,
        "a|" * 40_000,
        "<" * 90_000,
    ],
    ids=["huge", "nested", "evaluated", "wrapped", "piped", "malformed"],
)
def test_what_is_too_big_to_read_gets_the_careful_answer(command):
    assert (mentions(command, "git push"), suggest_prefixes(command)) == (True, ())


def test_a_long_chain_needs_no_recursion():
    assert plain_commands(" && ".join(["a"] * 3_000)) == [("a",)] * 3_000


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("pytest -q && git 'status' -s", True),
        ("pytest; curl example.com", False),
        ("pytest $(curl example.com)", False),
        ("pytest-watch", False),
        ("./pytest", False),
        ("git", False),
        ("git push", False),
        ("", False),
    ],
)
def test_prefixes_must_cover_every_part(command, expected):
    assert covers(iter(["pytest", "git status", ""]), command) == expected


@pytest.mark.parametrize(
    ("command", "prefixes"),
    [
        ("pytest -q tests", ("pytest",)),
        ("git status -s", ("git status",)),
        ("npm run test -- x", ("npm run test",)),
        ("python3 -m unittest -v", ("python3 -m unittest",)),
        ("python3 tool.py x", ("python3 tool.py",)),
        ("python -u 'my tool.py'", ("python -u 'my tool.py'",)),
        ("uv run pytest", ("uv run pytest",)),
        ("uv run python -m pip install x", ("uv run python -m pip install",)),
        ("gh pr view 1", ("gh pr view",)),
        ("npx tsc --noEmit", ("npx tsc",)),
        ("pytest a 2>&1 | tail -5; pytest b", ("pytest", "tail")),
    ],
)
def test_a_suggested_prefix_covers_its_command(command, prefixes):
    assert suggest_prefixes(command) == prefixes
    assert covers(prefixes, command)


@pytest.mark.parametrize(
    "command",
    [
        *["pytest $(x)", "bash -c ls", "python -c 1", "env pytest", "/usr/bin/sudo ls", "ls | xargs wc"],
        *["python3", "python3.11 -", "python /dev/stdin", "python -m timeit 1", "node -e 1", "ls | sh"],
        *["uv run", "uv run python", "uv run --with x y", "git", "git -c a=b log", "docker run x", "find ."],
    ],
)
def test_no_prefix_is_suggested_that_would_allow_anything(command):
    assert suggest_prefixes(command) == ()
