"""Judges a linter, type checker or formatter by the findings that the base commit lacks."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from shlex import join

from core.checks.judging.comparison import MOST_FAILURES
from core.checks.parsers.linters import UNFORMATTED, WARNING
from core.checks.running.attempts import NOT_FOUND, Attempt
from core.sessions.verdicts import CheckResult, Failure, Verdict
from core.text import counted

MOST_FILES_TO_FORMAT = 10
SIGNALLED = 128
_FORMATTERS = {
    "ruff": "ruff format",
    "black": "black",
    "isort": "isort",
    "prettier": "prettier --write",
    "biome": "biome format --write",
    "gofmt": "gofmt -w",
    "rustfmt": "cargo fmt --",
}
# Such as "from line 12" and "(95 > 88)". A rule's code, such as E501, is one word and stays.
_NUMBER = re.compile(r"\b\d+\b")
# A package or its types that the environment lacks: every file that uses it is told so.
_LACKING = re.compile(
    r"Cannot find (?:module|name|implementation)|Could not find a declaration file|could not be resolved"
    r"|Unable to resolve path|\[import(?:-untyped)?\]$"
)
_NOT_INSTALLED = re.compile(
    r"^\S*python[\d.]*: No module named|^error: no such command|^error: '\S+' is not installed"
    r"|^make.{0,200}Error 127$|Couldn't find a script named",
    re.MULTILINE,
)
_CRASH = re.compile(
    r"^Traceback \(most recent call|^Oops! Something went wrong|^Node\.js v\d|^FATAL ERROR|^ruff failed"
    r"|^thread '.{0,100} panicked|^ {4}at .{1,300}:\d+:\d+\)?$|error: INTERNAL ERROR|^error TS\d"
    r"|\(errors prevented further checking\)$",
    re.MULTILINE,
)


def judge(name: str, own: Attempt, base: Attempt, renamed: Mapping[str, str]) -> CheckResult | None:
    """None if it says nothing of the change. `renamed` has each new path's old one."""

    def result(verdict: Verdict, reason: str = "", new: Sequence[Failure] = ()) -> CheckResult:
        is_failed = verdict is Verdict.FAILED
        return CheckResult(
            name=name,
            verdict=verdict,
            reason=reason,
            is_lint=True,
            exit_code=own.exit_code if is_failed else None,
            seconds=own.seconds,
            failures=tuple(new[:MOST_FAILURES]),
            # Beside new findings, it would only show old ones.
            tail=own.tail if is_failed and not new else "",
            log_id=own.log_id,
        )

    if own.is_cut_off and _ran(base):
        is_to_blame = 2 * base.seconds < own.seconds
        reason = f"{own.problem} On the base commit it takes {base.seconds:.0f} s."
        return result(Verdict.FAILED if is_to_blame else Verdict.UNVERIFIED, reason)
    if not _ran(own):
        return None
    if not _objects(own):
        return result(Verdict.PASSED)
    if not _ran(base) or _crashed(base):
        return None
    now, then = _findings(own), _findings(base)
    if now and (then or not _objects(base)):
        if new := _new(now, then, renamed):
            return result(Verdict.FAILED, _about(new), new)
        if _objects(base) and not _crashed(own):
            return result(Verdict.PASSED, f"{counted(len(now), 'finding')} that the base commit has too.")
    if _crashed(own):
        return result(Verdict.FAILED, "It stops with an error, which it doesn't on the base commit.")
    if not _objects(base):
        return result(Verdict.FAILED)
    if base.lines is None:
        return None
    if own.lines is None or Counter(own.lines) - Counter(base.lines):
        return result(Verdict.FAILED, "It fails on the base commit too, but now it has more to say.")
    # By custom 1 means findings, and a higher code that the tool couldn't do its work.
    return (
        result(Verdict.PASSED, "It reports only what it does on the base commit.")
        if own.exit_code == 1
        else None
    )


def on_its_own(name: str, attempt: Attempt) -> CheckResult:
    """With no change to judge, as for `doctor`. Unverified if a round would leave it out."""
    result = judge(name, attempt, attempt, {})
    if result is None:
        why = "It isn't installed" if _is_missing(attempt) else "It can't run here"
        reason = f"{why}, so it is left out and holds back no pass."
        result = CheckResult(name=name, verdict=Verdict.UNVERIFIED, reason=reason, is_lint=True)
        return result.model_copy(update={"seconds": attempt.seconds, "tail": attempt.problem or attempt.tail})
    if not _objects(attempt):
        return result
    found = counted(len(old), "finding") if (old := _findings(attempt)) else "It has findings"
    return result.model_copy(update={"reason": f"{found} already. Only new ones count against a change."})


def _is_missing(attempt: Attempt) -> bool:
    return bool(
        attempt.exit_code
        and not attempt.is_unbuilt
        and (attempt.exit_code in NOT_FOUND or _NOT_INSTALLED.search(attempt.tail))
    )


def _ran(attempt: Attempt) -> bool:
    return attempt.exit_code is not None and not attempt.is_unbuilt and not _is_missing(attempt)


def _objects(attempt: Attempt) -> bool:
    if attempt.findings == () and not _crashed(attempt):
        return False
    return bool(attempt.exit_code or attempt.failed)


def _crashed(attempt: Attempt) -> bool:
    code = attempt.exit_code or 0
    return bool(code and (code < 0 or code > SIGNALLED or _CRASH.search(attempt.tail)))


def _findings(attempt: Attempt) -> Sequence[Failure]:
    cases = attempt.tally.failures if attempt.tally else []
    return attempt.findings or [
        Failure(test=case.name, place=case.place, message=case.message)
        for case in cases
        for _ in range(case.counts.failed)
    ]


def _new(now: Sequence[Failure], then: Sequence[Failure], renamed: Mapping[str, str]) -> list[Failure]:
    old = _alike(then, {})
    # Warnings count only where they are what makes the tool fail.
    errors = [each for each in now if not each.message.startswith(WARNING)]
    lacking = {message for _, message in old if _LACKING.search(message)}
    new = []
    for key, alike in _alike(errors or now, renamed).items():
        if key[1] not in lacking and (extra := len(alike) - len(before := old.get(key, []))) > 0:
            lines = set(map(_line, before))
            moved = sorted(alike, key=lambda each: _line(each) not in lines)
            # Once lines have moved, which of several is the new one is a guess.
            note = f" (The file has {len(alike):,} of these, and had {len(before):,}.)" if before else ""
            new += [each.model_copy(update={"message": each.message + note}) for each in moved[-extra:]]
    return new


def _alike(findings: Sequence[Failure], renamed: Mapping[str, str]) -> dict[tuple[str, str], list[Failure]]:
    groups = defaultdict(list)
    for each in findings:
        groups[renamed.get(each.test, each.test), _NUMBER.sub("", each.message)].append(each)
    return groups


def _line(finding: Failure) -> str:
    return finding.place.rpartition(":")[2]


def _about(new: Sequence[Failure]) -> str:
    sentences = [f"{counted(len(new), 'new finding')}."]
    for tool, command in _FORMATTERS.items():
        if files := [each.test for each in new if each.message == UNFORMATTED.format(tool)]:
            named = join(f"./{path}" if path[0] == "-" else path for path in files[:MOST_FILES_TO_FORMAT])
            rest = " and likewise for the rest" * (len(files) > MOST_FILES_TO_FORMAT)
            sentences.append(
                f"To format, run `{command} {named}`{rest}, with any options that the check has."
            )
    return " ".join(sentences)
