"""Runs one check in a throwaway checkout."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from shlex import quote

from core.checks import junit
from core.checks.attempts import Attempt, Unread, interpret
from core.checks.cases import Case, Tally, tally
from core.config.checks import Check
from core.config.secrets import Secrets
from core.errors import FileError, MissingFile, WorkspaceError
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

    async def run(self) -> tuple[Attempt, str]:
        """Also returns the log."""
        check = self.check
        if check.report_path:
            # Whatever is there came with the files or from their setup, and says nothing of this run.
            await chore(self.trial, self._find_reports("-delete"), "remove the old report")
        started = time.monotonic()
        # As in a project's own CI: tests of colours and terminals go by these.
        given = (await self.trial.plan()).env
        unset = " ".join(name for name in ("NO_COLOR", "TERM") if name not in given)
        command = f"unset {unset}; {self.prelude}cd -- {quote(f'./{check.cwd}')} || exit 127\n{check.run}"
        result = await self.trial.run(command, check.timeout.total_seconds())
        seconds = time.monotonic() - started
        report = await self._read_report() if check.report_path else None
        result = replace(result, output=await asyncio.to_thread(self._clean, result.output))
        attempt = await asyncio.to_thread(interpret, check, result, report, seconds)
        return attempt, f"$ {self.secrets.redact(check.run)}\n{_bounded(result.output)}"

    def _find_reports(self, action: str) -> str:
        path = f"./{self.check.report_path}"
        folder = quote(path.partition("*")[0].rpartition("/")[0])
        depth = "" if "*" in path else "-maxdepth 1"
        return f"[ ! -d {folder} ] || find {folder} {depth} -path {quote(path)} ! -type d {action}"

    async def _read_report(self) -> Tally | Unread:
        found = await chore(self.trial, self._find_reports("-type f -print"), "find the report")
        paths = found.splitlines()
        if len(paths) > MOST_REPORTS:
            return Unread(f"is in more than {MOST_REPORTS:,} files")
        try:
            return await self._read_all(sorted(paths))
        except MissingFile:
            return Unread(f"{self.check.report_path} was not written")
        except FileError:
            return Unread(f"is unreadable, or larger than {junit.LARGEST_REPORT:,} bytes")
        except junit.BadReport as error:
            return Unread(str(error))

    async def _read_all(self, paths: list[str]) -> Tally:
        if not paths:
            raise MissingFile
        cases: list[Case] = []
        room = junit.LARGEST_REPORT
        for path in paths:
            content = await self.trial.read(await self.trial.resolve(path), room)
            room -= len(content)
            cases += await asyncio.to_thread(junit.read_cases, content, self._clean)
        return await asyncio.to_thread(tally, cases)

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


def _bounded(output: str) -> str:
    return without_middle(output, LONGEST_LOG, f"{len(output) - LONGEST_LOG:,} characters were not kept.")
