"""What a command printed, and the logs that keep what is too long to show."""

from dataclasses import dataclass
from pathlib import Path

from core.config.secrets import Secrets
from core.workspace.processes import Capture, Process, Stop
from core.workspace.text import longest_secret, readable

KEPT_HEAD = 4_000_000
KEPT_TAIL = 1_000_000
MOST_OUTPUT = 500_000_000
MOST_LOGS = 50


@dataclass(frozen=True)
class CommandResult:
    output: str
    """Both streams in order, redacted."""
    exit_code: int
    stop: Stop | None


def result_of(process: Process, secrets: Secrets) -> CommandResult:
    code = process.code or 0
    return CommandResult(_redacted(process.output, secrets), code if code >= 0 else 128 - code, process.stop)


def _redacted(output: Capture, secrets: Secrets) -> str:
    if not output.dropped:
        return readable(secrets.redact_bytes(bytes(output.head + output.tail)))
    head, tail = secrets.redact_bytes(bytes(output.head)), secrets.redact_bytes(bytes(output.tail))
    margin = longest_secret(secrets)
    gap = f"\n[About {output.dropped:,} bytes were not kept.]\n"
    return readable(head[: len(head) - margin]) + gap + readable(tail[margin:])


def save_log(folder: Path, text: str) -> Path:
    numbers = sorted(int(path.stem) for path in folder.glob("*.log") if path.stem.isdigit())
    for number in numbers[: 1 - MOST_LOGS]:
        (folder / f"{number}.log").unlink(missing_ok=True)
    path = folder / f"{max(numbers, default=0) + 1}.log"
    path.write_bytes(text.encode())
    return path
