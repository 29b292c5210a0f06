"""Runs one check in a throwaway checkout."""

import asyncio
import posixpath
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from shlex import quote

from core.checks.parsers.cases import Tally, tally
from core.checks.parsers.coverage import Checkout, missed_lines
from core.checks.parsers.junit import LARGEST_REPORT, BadReport, read_cases
from core.checks.running.attempts import Attempt, Unread, interpret
from core.checks.running.cut_off import RunningTest
from core.config.checks import Check
from core.config.secrets import Secrets
from core.errors import FileError, MissingFile, WorkspaceError
from core.sandbox.folder import Folder
from core.sandbox.watching import Watch
from core.text import without_middle
from core.workspace.workspace import Workspace

CHORE_SECONDS = 60
MOST_REPORTS = 1000
LONGEST_LOG = 1_000_000
_COLOURS = re.compile(r"\x1b\[[0-9;?]{0,60}[A-Za-z]")


@dataclass(frozen=True)
class Execution:
    trial: Workspace
    check: Check
    secrets: Secrets
    prelude: str = ""
    changed: Sequence[str] = ()
    """The changed files, from the repository's top."""
    watch: Watch | None = None

    async def run(self) -> tuple[Attempt, str]:
        """Also returns the log."""
        check = self.check
        # Whatever is there came with the files or from their setup, and says nothing of this run.
        if check.report_path:
            await chore(self.trial, _find(check.report_path, "-delete"), "remove the old report")
        is_fresh = not check.coverage or await self._remove_coverage()
        started = time.monotonic()
        # As in a project's own CI: tests of colours and terminals go by these.
        given = (await self.trial.plan()).env
        unset = " ".join(name for name in ("NO_COLOR", "TERM") if name not in given)
        command = f"unset {unset}; {self.prelude}cd -- {quote(f'./{check.cwd}')} || exit 127\n{check.run}"
        running = RunningTest(self.trial)
        ask = None if check.lint else running.ask
        result = await self.trial.run(
            command, check.timeout.total_seconds(), before_kill=ask, watch=self.watch
        )
        seconds = time.monotonic() - started
        report = await self._read_report(check.report_path) if check.report_path and not result.stop else None
        result = replace(result, output=await asyncio.to_thread(self._clean, result.output))
        attempt = await asyncio.to_thread(interpret, check, result, report, seconds)
        if attempt.is_cut_off and ask:
            test = await asyncio.to_thread(running.describe, result.output, result.last_words, self._clean)
            attempt = attempt.model_copy(update={"running": test})
        elif check.coverage and not result.stop:
            attempt = await self._with_coverage(attempt, is_fresh=is_fresh)
        return attempt, f"$ {self.secrets.redact(check.run)}\n{_bounded(result.output)}"

    async def _read_report(self, path: str) -> Tally | Unread:
        try:
            return await asyncio.to_thread(self._tally, (await self._read_all(path)).values())
        except BadReport as error:
            return Unread(str(error))

    def _tally(self, reports: Iterable[bytes]) -> Tally:
        return tally(each for report in reports for each in read_cases(report, self._clean))

    @property
    def _coverage_path(self) -> str:
        return posixpath.normpath(f"{self.check.cwd}/{self.check.coverage}")

    async def _remove_coverage(self) -> bool:
        return (await self.trial.run(_find(self._coverage_path, "-delete"), CHORE_SECONDS)).ok

    async def _with_coverage(self, attempt: Attempt, *, is_fresh: bool) -> Attempt:
        try:
            if not is_fresh:
                raise BadReport("may be an old one, which couldn't be removed")
            reports = await self._read_all(self._coverage_path)
            folder = (await self.trial.resolve(".")).area.folder
            checkout = Checkout(str(self.trial.checkout_path), self.check.cwd, partial(_is_file, folder))
            missed = await asyncio.to_thread(missed_lines, reports, checkout, self.changed)
        except BadReport as error:
            return attempt.model_copy(update={"coverage_problem": f"Its coverage report {error}."})
        except WorkspaceError:
            return attempt.model_copy(update={"coverage_problem": "Its coverage report couldn't be read."})
        return attempt.model_copy(update={"missed_lines": missed})

    async def _read_all(self, pattern: str) -> dict[str, bytes]:
        """The reports, by their paths from the top."""
        paths = (await chore(self.trial, _find(pattern, "-type f -print"), "find the report")).splitlines()
        if len(paths) > MOST_REPORTS:
            raise BadReport(f"is in more than {MOST_REPORTS:,} files")
        reports, room = {}, LARGEST_REPORT
        try:
            if not paths:
                raise MissingFile
            for path in sorted(paths):
                reports[path] = await self.trial.read(await self.trial.resolve(path), room)
                room -= len(reports[path])
        except MissingFile:
            raise BadReport(f"{pattern} was not written") from None
        except FileError:
            raise BadReport(f"is unreadable, or larger than {LARGEST_REPORT:,} bytes") from None
        return reports

    def _clean(self, text: str) -> str:
        return self._relative(self.secrets.redact(_COLOURS.sub("", text)))

    def _relative(self, text: str) -> str:
        """Names and messages must compare equal between checkouts."""
        top = f"{self.trial.checkout_path}/"
        return text.replace(f"file://{top}", "").replace(top, "")


async def chore(trial: Workspace, command: str, purpose: str) -> str:
    result = await trial.run(command, CHORE_SECONDS)
    if result.exit_code or result.stop:
        raise WorkspaceError(f"Can't {purpose}: {result.output.strip()[-200:]}")
    return result.output


def _find(pattern: str, action: str) -> str:
    path = f"./{pattern}"
    folder = quote(path.partition("*")[0].rpartition("/")[0])
    depth = "" if "*" in path else "-maxdepth 1"
    return f"[ ! -d {folder} ] || find {folder} {depth} -path {quote(path)} ! -type d {action}"


def _is_file(folder: Folder, path: str) -> bool:
    try:
        return not path.startswith("/") and not folder.is_folder(tuple(path.split("/")))
    except (FileError, ValueError):
        return False


def _bounded(output: str) -> str:
    return without_middle(output, LONGEST_LOG, f"{len(output) - LONGEST_LOG:,} characters were not kept.")
