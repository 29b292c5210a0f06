"""Copies a live service: the rows as of one moment, then the files, which only grow meanwhile."""

import asyncio
import json
import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from core.backup.archive import BLOBS, MANIFEST, Manifest, OriginalService, table_member
from core.config.settings import Settings
from core.decoding import readable_name
from core.errors import FileError
from core.git.mirror_guard import MirrorGuard, MirrorTurn
from core.sandbox.folder import Folder
from core.sandbox.layout import Layout
from core.workspace.outputs import MOST_ENTRIES
from core.workspace.session_lock import SessionLock
from storage.data_folder import is_in_use
from storage.database import Database, Transaction
from storage.files.blobs import Blobs, MissingBlob
from storage.upkeep import dumps, restores

COMPRESSION_LEVEL = 1


@dataclass(frozen=True)
class _Moment:
    revision: str
    at: float
    session_ids: Sequence[str]
    blob_keys: Sequence[str]


@dataclass(frozen=True)
class Backup:
    manifest: Manifest
    gaps: Sequence[str]
    """What should be in it and is not."""


async def take(settings: Settings, database: Database, blobs: Blobs, target: IO[bytes]) -> Backup:
    with ZipFile(target, "w", ZIP_DEFLATED, compresslevel=COMPRESSION_LEVEL) as zipped:
        copier = _Copier(zipped, settings)
        moment = await database.read(copier.rows)
        # First, because saved work that has been replaced is deleted a few minutes later.
        for key in moment.blob_keys:
            await copier.blob(blobs, key)
        await asyncio.to_thread(copier.folders, moment.session_ids)
        manifest = Manifest(
            format="threadsmith-backup-1",
            revision=moment.revision,
            taken_at=moment.at,
            database="PostgreSQL" if database.is_shared else "SQLite",
            sessions=len(moment.session_ids),
            members=len(zipped.infolist()),
            original=OriginalService(
                data_dir=str(settings.server.data_dir.resolve()),
                public_url=settings.server.public_url,
                bucket=blobs.place if settings.artifacts.bucket else None,
            ),
            was_running=is_in_use(settings.server.data_dir),
        )
        zipped.writestr(MANIFEST, manifest.model_dump_json())
    still_wanted = set(await database.read(copier.blob_keys))
    # Saved work is needed even if it has been replaced since; an artifact that has expired is not.
    lost = [key for key in copier.missing if key in still_wanted or key in copier.saved_work]
    return Backup(manifest, [f"{key} is missing from {blobs.place}" for key in lost] + copier.gaps)


@dataclass
class _Copier:
    zip: ZipFile
    settings: Settings
    saved_work: set[str] = field(default_factory=set)
    missing: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)

    def rows(self, tx: Transaction) -> _Moment:
        for table, rows in dumps.dump(tx):
            with self.zip.open(table_member(table), "w", force_zip64=True) as member:
                member.writelines(json.dumps(row).encode() + b"\n" for row in rows)
        self.saved_work = set(restores.deposit_ids(tx))
        return _Moment(dumps.revision(tx), tx.now, restores.session_ids(tx), self.blob_keys(tx))

    def blob_keys(self, tx: Transaction) -> list[str]:
        return restores.deposit_ids(tx) + (
            [] if self.settings.artifacts.bucket else restores.artifact_ids(tx)
        )

    async def blob(self, blobs: Blobs, key: str) -> None:
        try:
            async with blobs.open(key) as reading:
                with self.zip.open(f"{BLOBS}/{key}", "w", force_zip64=True) as member:
                    async for chunk in reading.chunks():
                        await asyncio.to_thread(member.write, chunk)
        except MissingBlob:
            self.missing.append(key)

    def folders(self, session_ids: Sequence[str]) -> None:
        data_dir = self.settings.server.data_dir
        for folders in map(SessionLock(data_dir).folders, session_ids):
            self._git_folder(folders.store)
            self._session_files(folders)
        for mirror in sorted(data_dir.glob("mirrors/*")):
            with MirrorGuard(mirror).take(MirrorTurn.DELETE, shared=True, wait=True):
                self._git_folder(mirror)

    def _git_folder(self, folder: Path) -> None:
        """Only the host writes these. Refs come before objects, so that none points past the copy."""
        with suppress(FileNotFoundError):
            entries = sorted(folder.iterdir(), key=lambda entry: entry.name == "objects")
            self.zip.mkdir(self._name(folder), mode=0o700)
            for entry in entries:
                if entry.is_symlink() or _is_passing(entry.name):
                    continue
                if entry.is_dir():
                    self._git_folder(entry)
                else:
                    self._own_file(entry)

    def _session_files(self, folders: Layout) -> None:
        self._own_file(folders.state)
        for folder in map(Folder, filter(Path.is_dir, (folders.inputs, folders.output, folders.skills))):
            found = list(folder.regular_files(MOST_ENTRIES))
            if len(found) >= MOST_ENTRIES:
                self.gaps.append(f"{folder.root} has more than {MOST_ENTRIES:,} files; the rest are left out")
            for parts in found:
                # A command may be changing or deleting its output just now.
                with suppress(FileError), folder.open(parts) as file:
                    self._add(folder.root / readable_name("/".join(parts)), file)

    def _own_file(self, path: Path) -> None:
        with suppress(FileNotFoundError), path.open("rb") as file:
            self._add(path, file)

    def _add(self, path: Path, file: IO[bytes]) -> None:
        member = ZipInfo(self._name(path))
        member.external_attr = (stat.S_IFREG | os.fstat(file.fileno()).st_mode & 0o700) << 16
        # Git's objects are compressed already.
        if "objects" not in path.parts:
            member.compress_type = ZIP_DEFLATED
        with self.zip.open(member, "w", force_zip64=True) as target:
            shutil.copyfileobj(file, target)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.settings.server.data_dir).as_posix()


def _is_passing(name: str) -> bool:
    return name.endswith(".lock") or name.startswith(("tmp_obj_", "tmp_pack_", "tmp_idx_", "turn-to-"))
