"""`threadsmith backup`."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated

import typer

from bot.cli.options import ConfigFile
from core.errors import ThreadsmithError

STANDARD_OUTPUT = Path("-")


def backup(
    file: Annotated[Path, typer.Argument(help="The zip file to make, or - for standard output.")],
    config: ConfigFile = None,
) -> None:
    """Copy the database and the saved work into one file. Safe beside a running service."""
    import asyncio

    try:
        is_whole = asyncio.run(_back_up(file, config))
    except OSError as error:
        raise ThreadsmithError(f"No backup was made. {error.filename or file}: {error.strerror}.") from None
    if not is_whole:
        raise typer.Exit(1)


async def _back_up(file: Path, config: Path | None) -> bool:
    from bot.config import load
    from core.artifacts.service import open_store
    from core.backup.creating import take
    from storage.engine.inspection import inspecting

    loaded = load(config)
    with _created(file) as target:
        async with inspecting(loaded.database_url) as database:
            blobs, _ = await open_store(loaded.settings, loaded.secrets)
            taken = await take(loaded.settings, database, blobs, target)
    for gap in taken.gaps:
        typer.echo(f"Not in the backup: {gap}.", err=True)
    typer.echo(f"Backed up as of {taken.manifest.time}. Sessions: {taken.manifest.sessions}.", err=True)
    if loaded.settings.artifacts.bucket:
        typer.echo(f"Artifacts stay in {blobs.place}, and are not in the backup.", err=True)
    return not taken.gaps


@contextmanager
def _created(file: Path) -> Iterator[IO[bytes]]:
    """Only its owner can read it, and it gets its name once it is whole."""
    if file == STANDARD_OUTPUT:
        if sys.stdout.isatty():
            raise ThreadsmithError("Standard output is a terminal. Redirect it, or name a file.")
        yield sys.stdout.buffer
        return
    if file.exists():
        raise ThreadsmithError(f"{file} is there already. Name a new file.")
    if not file.parent.is_dir():
        raise ThreadsmithError(f"There is no folder {file.parent}. Make it first.")
    descriptor, draft = tempfile.mkstemp(".partial", f"{file.name}.", file.parent)
    try:
        with os.fdopen(descriptor, "wb") as target:
            yield target
            target.flush()
            os.fsync(descriptor)
        Path(draft).rename(file)
    finally:
        Path(draft).unlink(missing_ok=True)
