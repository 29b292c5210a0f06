"""One execution of one check, and what it does and doesn't show."""

import hashlib
import re
from dataclasses import dataclass

from pydantic import BaseModel

from core.checks.parsers.cases import Tally
from core.checks.parsers.linters import read_findings
from core.checks.parsers.summaries import read_summary
from core.config.checks import Check
from core.sandbox.commands import CommandResult, describe_failure
from core.sandbox.processes import RUNAWAY, Stop
from core.sessions.verdicts import Failure, Remedy, Shot
from core.text import end_of, headline

LONGEST_TAIL = 3000
LONGEST_PROBLEM = 600
MOST_COMPARED_LINES = 5000
NOT_FOUND = (126, 127)
_NO_RUNNER = re.compile(r"^\S*python[\d.]*: No module named \S+$|^make.{0,200}Error 127$", re.MULTILINE)
_EXITED = re.compile(r"^!+ _pytest\.outcomes\.Exit", re.MULTILINE)
_NOISE = re.compile(r"0x[0-9a-f]+|\d+(?:\.\d+)?|\s+")


class Attempt(BaseModel, frozen=True):
    problem: str = ""
    """Why it shows nothing, either way."""
    is_final: bool = True
    """False if the same files could do better next time."""
    remedy: Remedy | None = None
    is_unbuilt: bool = False
    """The build failed, so the check itself never ran."""
    is_cut_off: bool = False
    """It was stopped at a limit of time, output or memory, which the code under test may have caused."""
    running: str = ""
    """What was running then, if that can be told. It completes "It was running …"."""
    exit_code: int | None = None
    seconds: float = 0
    tally: Tally | None = None
    has_summary: bool = False
    tail: str = ""
    lines: tuple[str, ...] | None = None
    """A failure's output, as fingerprints of its lines without their numbers. None if it is too long."""
    findings: tuple[Failure, ...] | None = None
    """A linter's. None if none could be read."""
    missed_lines: dict[str, tuple[int, ...]] | None = None
    """From its coverage report: in each changed file that it measures, the lines that didn't run."""
    coverage_problem: str = ""
    """Why its coverage report says nothing. It never bears on the verdict."""
    log_id: str | None = None
    shots: tuple[Shot, ...] = ()
    complaints: tuple[str, ...] = ()
    """A browser's console errors and failed requests."""

    @property
    def failed(self) -> bool:
        return not self.problem and bool(self.exit_code or (self.tally and self.tally.counts.failed))

    @property
    def passed(self) -> bool:
        return not (self.problem or self.failed)


@dataclass(frozen=True)
class Unread:
    """A report that was wanted, and why there is none."""

    why: str


def impossible(problem: str, remedy: Remedy | None = None) -> Attempt:
    return Attempt(problem=problem, is_final=False, remedy=remedy)


def unbuilt(result: CommandResult) -> Attempt:
    if result.stop or result.exit_code in NOT_FOUND:
        return impossible(headline(describe_failure("The build", result), LONGEST_PROBLEM), Remedy.SETUP)
    tail = end_of(result.output.rstrip(), LONGEST_TAIL)
    return Attempt(is_unbuilt=True, exit_code=result.exit_code, tail=tail, lines=_fingerprints(result.output))


def interpret(check: Check, result: CommandResult, report: Tally | Unread | None, seconds: float) -> Attempt:
    # What a stopped run printed or wrote may be about only some of its tests.
    summary = None if check.lint or result.stop else read_summary(result.output)
    tally = report if isinstance(report, Tally) and not result.stop else summary
    hindrance = _hindrance(check, result, tally)
    return Attempt(
        problem=hindrance or _flaw(result, report, summary, None if check.lint else tally),
        is_final=not hindrance,
        remedy=Remedy.SETUP if hindrance and not result.stop else None,
        is_cut_off=result.stop in RUNAWAY,
        exit_code=None if result.stop else result.exit_code,
        seconds=seconds,
        tally=tally,
        has_summary=summary is not None,
        tail=end_of(result.output.rstrip(), LONGEST_TAIL),
        lines=_fingerprints(result.output) if result.exit_code else None,
        findings=read_findings(result.output, check.cwd) if check.lint and not result.stop else None,
    )


def _hindrance(check: Check, result: CommandResult, tally: Tally | None) -> str:
    match result.stop:
        case Stop.TIME:
            return f"It timed out after {check.timeout.total_seconds():g} s."
        case Stop.OUTPUT:
            return "It was stopped for printing far too much."
        case Stop.DISK:
            return "It was stopped because the server's disk is almost full."
        case Stop():
            return f"It was stopped at one of the project's limits: {result.why_stopped}."
    tail = end_of(result.output.rstrip(), LONGEST_TAIL)
    if result.exit_code and not tally and (result.exit_code in NOT_FOUND or _NO_RUNNER.search(tail)):
        last_line = tail.rpartition("\n")[2][-200:]
        return f"It couldn't start ({last_line}). The project's setup must install what it needs."
    return ""


def _flaw(
    result: CommandResult, report: Tally | Unread | None, summary: Tally | None, tally: Tally | None
) -> str:
    exit_code = result.exit_code
    if not exit_code and _EXITED.search(result.output[-LONGEST_TAIL:]):
        return "The test runner was told to exit before it had finished."
    if isinstance(report, Unread) and not exit_code:
        return f"Its report {report.why}."
    if isinstance(report, Tally) and not report.counts.failed and summary and summary.counts.failed:
        return f"Its report shows no failure, but the runner printed “{summary.counts}”."
    # Pytest and unittest exit with 5 when they find nothing. Another code is a failure worth fixing.
    if tally and not tally.counts.ran and exit_code in (0, 5):
        return "It ran no tests."
    return ""


def _fingerprints(output: str) -> tuple[str, ...] | None:
    if len(lines := output.splitlines()) > MOST_COMPARED_LINES:
        return None
    bare = (_NOISE.sub("", line) for line in lines)
    return tuple(hashlib.sha256(line.encode()).hexdigest()[:12] for line in bare if line)
