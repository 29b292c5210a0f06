"""`threadsmith restore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.options import ConfigFile
from core.errors import ThreadsmithError

if TYPE_CHECKING:
    from core.backup.archive import Archive
    from core.backup.restoring import Rewound
    from core.config.loading import Config

PAUSE_SECONDS = 300


def restore(
    file: Annotated[Path, typer.Argument(help="What `threadsmith backup` made.")],
    config: ConfigFile = None,
    check: Annotated[bool, typer.Option("--check", help="Only check the file.")] = False,
    resume: Annotated[
        bool,
        typer.Option("--resume", help="The service has not run since the backup, so let its runs go on."),
    ] = False,
) -> None:
    """Bring a backup back, into an empty data folder and database. It overwrites nothing."""
    import asyncio

    from bot.config import load
    from core.backup.archive import checked

    with checked(file) as archive:
        manifest = archive.manifest
        about = f"{manifest.database} as of {manifest.time}. Sessions: {manifest.sessions}."
        if check:
            typer.echo(f"{file} is a sound backup of {about}")
            return
        try:
            rewound = asyncio.run(_restore(archive, load(config), resume))
        except OSError as error:
            raise ThreadsmithError(f"Can't restore to the data folder: {error.strerror}.") from None
    typer.echo(f"Restored {about}")
    if rewound:
        typer.echo(
            f"Runs ended, because they may have gone further since: {rewound.ended_runs}. "
            f"Runs still waiting: {rewound.waiting_runs}. "
            f"Schedules that skip to their next time: {rewound.skipped_schedules}.\n"
            "Grants and links that were revoked after the backup are in force again."
        )
    typer.echo("Make sure that the old service is stopped, then start this one.")


async def _restore(archive: "Archive", config: "Config", resume: bool) -> "Rewound | None":
    from core.artifacts.service import open_store
    from core.backup.restoring import restore, rewind
    from storage.cluster.jobs import Jobs
    from storage.data_folder import own_data_folder
    from storage.database import Database, DatabaseError, Transaction

    settings = config.settings

    def adjust(tx: Transaction) -> "Rewound | None":
        return None if resume else rewind(tx, settings, Jobs(database), archive.manifest)

    with own_data_folder(settings.server.data_dir):
        blobs, _ = await open_store(settings, config.secrets)
        database = Database(config.database_url, PAUSE_SECONDS)
        try:
            return await restore(archive, settings, database, blobs, adjust)
        except DatabaseError as error:
            raise database.failure("restore to", error) from None
        finally:
            await database.close()
