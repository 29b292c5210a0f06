"""Base commits in object storage. The remote may lose one to a force-push before another node has it."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import dropwhile

import structlog

from core.cluster.handover_store import HandoverStore
from core.errors import RepositoryError
from core.git import packs
from core.git.command import ensure_git_folder, git, object_id
from core.git.mirror import Mirror
from storage.cluster import deposits
from storage.cluster.deposits import DepositKind

MOST_BUILT_ON = 100
TOO_LARGE = "too large"

logger = structlog.get_logger()


@dataclass(frozen=True)
class SavedHistory:
    """One chain of packs for a project. Each holds only what those before it lack."""

    bucket: HandoverStore
    project: str
    mirror: Mirror

    async def save(self, commit: str) -> None:
        # A commit that the session made itself is among its snapshots.
        if await self.bucket.in_use(self.project, DepositKind.HISTORY, commit) or not await self._has_all(
            commit
        ):
            return
        earlier = [each.name for each in await self.bucket.in_use(self.project, DepositKind.HISTORY)]
        revisions = [commit, *(f"^{each}" for each in await self._present(earlier[-MOST_BUILT_ON:]))]
        async with packs.packed(self.mirror.path, revisions, "--revs") as pack:
            if pack.stat().st_size > self.bucket.largest:
                logger.warning(f"{self.project}'s history is over artifacts.max_size, and is not saved")
                saved = await self.bucket.put(self.project, DepositKind.HISTORY, commit, BytesIO(), TOO_LARGE)
            else:
                with pack.open("rb") as file:
                    saved = await self.bucket.put(self.project, DepositKind.HISTORY, commit, file)
        await self.bucket.database.write(lambda tx: deposits.swap(tx, [saved]))

    async def obtain(self, commit: str) -> None:
        """From the remote if that still has it. Otherwise the chain is read backwards, as far as needed."""
        with suppress(RepositoryError):
            await self.mirror.obtain(commit)
        if await self._has_all(commit):
            return
        chain = reversed(await self.bucket.in_use(self.project, DepositKind.HISTORY))
        for link in dropwhile(lambda each: each.name != commit, chain):
            if link.stamp == TOO_LARGE:
                continue
            async with self.bucket.fetched(link) as pack:
                if pack:
                    await asyncio.to_thread(ensure_git_folder, self.mirror.path, commit)
                    await packs.take_in(self.mirror.path, pack)
            if await self._has_all(commit):
                return

    async def _has_all(self, commit: str) -> bool:
        arguments = ("rev-list", "--quiet", "--objects", object_id(commit), "--not", "--all")
        return (await git(self.mirror.path, *arguments)).ok

    async def _present(self, commits: list[str]) -> list[str]:
        asked = "".join(f"{commit}\n" for commit in commits).encode()
        listing = await git(self.mirror.path, "cat-file", "--batch-check=%(objectname)", stdin=asked)
        return [line for line in listing.stdout.decode().splitlines() if line in commits]
