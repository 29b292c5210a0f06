"""The files that decide what setup installs."""

import asyncio
import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from core.decoding import readable_name
from core.git.snapshots import Store
from core.git.trees import entries


@dataclass(frozen=True)
class Locks:
    ids: Mapping[str, str]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(os.fsencode(repr(sorted(self.ids.items())))).hexdigest()

    def differences(self, other: "Locks") -> list[str]:
        return sorted({readable_name(path) for path, _ in self.ids.items() ^ other.ids.items()})


async def locks_of(store: Store, tree: str, patterns: Sequence[str]) -> Locks:
    listed = await entries(store.folders.store, tree)

    def pick() -> Locks:
        spec = GitIgnoreSpec.from_lines(patterns)
        return Locks(
            {each.path: each.id for each in listed if each.is_submodule or spec.match_file(each.path)}
        )

    return await asyncio.to_thread(pick)
