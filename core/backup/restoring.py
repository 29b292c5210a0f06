"""Brings a backup back, into a data folder and a database that hold nothing."""

import asyncio
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from core.backup.archive import BLOBS, FOLDERS, Archive, BackupError
from core.config.settings import Settings
from core.sandbox.layout import make_private, remove_tree
from storage.database import Database, Transaction
from storage.files.blobs import Blobs
from storage.upkeep import dumps

T = TypeVar("T")


async def restore(
    archive: Archive, settings: Settings, database: Database, blobs: Blobs, adjust: Callable[[Transaction], T]
) -> T:
    """The rows come last, in one transaction with `adjust`, so a service never finds half a restore."""
    data_dir = settings.server.data_dir
    await _require_room(archive, data_dir, database)

    def load(tx: Transaction) -> T:
        _require_no_rows(tx, database)
        dumps.load(tx, archive.manifest.revision, archive.rows)
        return adjust(tx)

    try:
        await asyncio.to_thread(_unpack, archive, data_dir)
        for member in archive.under(BLOBS):
            with archive.zip.open(member) as source:
                await blobs.put(Path(member.filename).name, source)
        return await database.write(load)
    except Exception:
        for name in (*FOLDERS, BLOBS):
            await asyncio.to_thread(remove_tree, data_dir / name)
        raise


async def _require_room(archive: Archive, data_dir: Path, database: Database) -> None:
    if (kind := archive.manifest.database) != ("PostgreSQL" if database.is_shared else "SQLite"):
        raise BackupError(f"The backup is of {kind}, and can only be restored to that. Check database.url.")
    await database.read(lambda tx: _require_no_rows(tx, database))
    await asyncio.to_thread(_require_empty_folder, archive, data_dir)


def _require_empty_folder(archive: Archive, data_dir: Path) -> None:
    if used := next((name for name in (*FOLDERS, BLOBS) if any(data_dir.glob(f"{name}/*"))), None):
        raise BackupError(
            f"{data_dir / used} is not empty, and restore overwrites nothing. "
            "Move the data folder aside, or set another server.data_dir."
        )
    if (free := shutil.disk_usage(data_dir).free) < archive.size:
        raise BackupError(f"The backup needs {archive.size:,} bytes, and {data_dir} has {free:,}. Make room.")


def _require_no_rows(tx: Transaction, database: Database) -> None:
    if not dumps.is_empty(tx):
        advice = "Set database.url to an empty one" if database.is_shared else "Move the data folder aside"
        raise BackupError(f"{database.place} is in use already, and restore overwrites nothing. {advice}.")


def _unpack(archive: Archive, data_dir: Path) -> None:
    for name in FOLDERS:
        make_private(data_dir / name)
    for member in archive.under(*FOLDERS):
        path = Path(archive.zip.extract(member, data_dir))
        if not member.is_dir() and member.external_attr >> 16 & 0o100:
            path.chmod(0o755)
    # The rows that refer to these files will be on disk for certain.
    os.sync()
