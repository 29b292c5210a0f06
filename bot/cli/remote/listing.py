"""Runs as a table."""

from collections.abc import Mapping

from bot.api.client import checked, open_client
from bot.api.inputs import RunListing
from bot.api.payloads import Run
from bot.cli.remote import screen, wording
from bot.cli.remote.running import PATIENCE_SECONDS, Format

HEADINGS = ("RUN", "STARTED", "PROJECT", "STATUS", "VERDICT", "ABOUT")
LONGEST_ABOUT = 60


async def list_runs(fields: Mapping[str, object], shape: Format) -> None:
    listing = checked(RunListing, fields)
    async with open_client(PATIENCE_SECONDS) as client:
        page = await client.runs(listing)
    match shape:
        case Format.JSON:
            screen.data(page)
        case Format.STREAM_JSON:
            for run in page.items:
                screen.data(run)
        case Format.TEXT if page.items:
            screen.result(_table([HEADINGS, *map(_row, page.items)]))
        case Format.TEXT:
            screen.tell("There are no such runs.")
    if page.next and shape is not Format.JSON:
        screen.tell(f"For older ones, add --after {page.next}")


def _row(run: Run) -> tuple[str, ...]:
    about = screen.one_line(run.title, LONGEST_ABOUT)
    if run.waiting_for:
        wait = run.waiting_for[0]
        about = f"{wait.kind} {wait.id}: {screen.one_line(wait.title, LONGEST_ABOUT)}"
    verdict = wording.headline(run) or "-"
    return run.id, f"{run.created_at.astimezone():%Y-%m-%d %H:%M}", run.project, run.status, verdict, about


def _table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
