"""What a command printed, and the logs that keep what is too long to show."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from core.config.secrets import Secrets
from core.decoding import after_gap, before_gap, longest_secret, readable, readable_so_far
from core.sandbox.launcher import Job, Launcher
from core.sandbox.processes import BeforeKill, Bounds, Capture, Process, Stop
from core.sandbox.proxy.gate import Barred
from core.sandbox.terminal import as_displayed, as_displayed_so_far
from core.sandbox.watching import showing
from core.text import end_of, start_of

KEPT_HEAD = 4_000_000
KEPT_TAIL = 1_000_000
MOST_OUTPUT = 500_000_000
MOST_LOGS = 50
QUOTED_LINES = 20
QUOTED_CHARACTERS = 1200
NOT_FOUND = 127


@dataclass(frozen=True)
class CommandResult:
    output: str
    """Both streams in order, redacted. For parsers: nothing printed later hides any of it."""
    exit_code: int
    stop: Stop | None
    why_stopped: str = ""
    barred: tuple[Barred, ...] = ()
    """Connections that the proxy refused or couldn't make while it ran."""
    problems: tuple[str, ...] = ()
    """What went wrong with the setup or the services that came before it."""
    last_words: str = ""
    """What it printed during `before_kill`, redacted."""
    screen: str = ""
    """`output` as a terminal would leave it, for the model and for people."""

    @property
    def ok(self) -> bool:
        return not (self.exit_code or self.stop)


async def execute(
    launcher: Launcher, job: Job, seconds: float, secrets: Secrets, before_kill: BeforeKill | None = None
) -> CommandResult:
    # The download caches are no thread's.
    is_shared = job.is_install or not launcher.share.is_a_threads
    disk_is_low = launcher.host.disk.is_still_low if is_shared else None
    bounds = Bounds(
        seconds, MOST_OUTPUT, KEPT_HEAD, KEPT_TAIL, disk_is_low, launcher.project.limits, before_kill
    )
    process = Process(bounds)
    with launcher.proxy.watching() as barred, showing(job.watch, process.output):
        await launcher.command(job, process)
    return replace(await asyncio.to_thread(result_of, process, secrets), barred=tuple(barred.values()))


def result_of(process: Process, secrets: Secrets) -> CommandResult:
    screen = (broken_off if process.stop else _displayed)(process.output, secrets)
    result = ending_of(process, _redacted(process.output, secrets), screen)
    return replace(result, last_words=_redacted(process.last_words, secrets) if process.last_words else "")


def ending_of(process: Process, output: str, screen: str) -> CommandResult:
    code, why = process.code or 0, process.complaint if process.stop else ""
    return CommandResult(output, code if code >= 0 else 128 - code, process.stop, why, screen=screen)


def describe_failure(subject: str, result: CommandResult) -> str:
    how = f"was stopped: {result.why_stopped}" if result.stop else f"failed with exit code {result.exit_code}"
    if result.exit_code == NOT_FOUND:
        how += ": a program is missing. Install it on Threadsmith's PATH, or add its folder to `mounts`"
    return "\n".join([f"{subject} {how}.", *map(str, result.barred)]) + last_lines(
        "Its output", result.screen
    )


def last_lines(title: str, output: str) -> str:
    end = "\n".join(end_of(output.strip(), QUOTED_CHARACTERS).split("\n")[-QUOTED_LINES:])
    return f"\n{title} ends:\n{end}" if end else ""


def _redacted(output: Capture, secrets: Secrets) -> str:
    return _as_text(output, secrets, lambda printed: secrets.redact(readable(printed)))


def _displayed(output: Capture, secrets: Secrets) -> str:
    return _as_text(output, secrets, lambda printed: as_displayed(readable(printed), secrets))


def broken_off(output: Capture, secrets: Secrets) -> str:
    """The screen of a command that was ended, perhaps in the middle of a secret."""
    return _as_text(output, secrets, lambda printed: as_displayed_so_far(readable_so_far(printed), secrets))


def _as_text(output: Capture, secrets: Secrets, decode: Callable[[bytes], str]) -> str:
    if not output.dropped:
        return decode(bytes(output.head + output.tail))
    # The service's own are cut last, because colour codes can make one any length.
    head, tail, margin = (
        decode(before_gap(output.head)),
        decode(after_gap(output.tail)),
        longest_secret(secrets),
    )
    gap = f"\n[About {output.dropped:,} bytes were not kept.]\n"
    return start_of(head, max(0, len(head) - margin)) + gap + end_of(tail, max(0, len(tail) - margin))


def save_log(folder: Path, text: str) -> Path:
    numbers = sorted(int(path.stem) for path in folder.glob("*.log") if path.stem.isdigit())
    for number in numbers[: 1 - MOST_LOGS]:
        (folder / f"{number}.log").unlink(missing_ok=True)
    path = folder / f"{max(numbers, default=0) + 1}.log"
    path.write_bytes(text.encode())
    return path
