"""What a session's folders hold that no snapshot does, and that can't be made again.

It runs no git, so it needs no sandbox: whatever the snapshot's tree doesn't list is ignored or left out.
"""

import stat
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from core.decoding import readable_name
from core.errors import FileError, MissingFile
from core.git.checkout_state import CheckoutState
from core.git.trees import BLOCK, TreeEntry
from core.sandbox.folder import DRAFT_PREFIX, Folder, Parts
from core.sandbox.layout import Layout
from core.workspace.remakeable import is_remakeable_file, is_remakeable_folder

MOST_ENTRIES = 50_000
DEEPEST = 100
ALTERNATES = (".git", "objects", "info", "alternates")
# These describe the mirror, which may have changed by the time that the checkout is made again.
_OF_THE_MIRROR = (
    ALTERNATES,
    *((".git", *name.split("/")) for name in ("shallow", "FETCH_HEAD", "refs/remotes", "logs/refs/remotes")),
)


class KeptArea(StrEnum):
    """In the order in which they get room."""

    GIT = "git"
    CHECKOUT = "checkout"
    HOME = "home"
    TMP = "tmp"

    def folder(self, folders: Layout) -> Folder:
        return Folder({KeptArea.HOME: folders.home, KeptArea.TMP: folders.tmp}.get(self, folders.checkout))


@dataclass(frozen=True, slots=True)
class Extra:
    """A file, a link or an empty folder."""

    parts: Parts
    size: int
    changed_ns: int

    @property
    def room(self) -> int:
        return max(self.size, BLOCK)


@dataclass
class Extras:
    """Of one area."""

    kept: list[Extra] = field(default_factory=list)
    dropped: list[Extra] = field(default_factory=list)
    """Too large, too many or unreadable."""

    @property
    def room(self) -> int:
        return sum(each.room for each in self.kept)


def find_extras(
    folders: Layout, tracked: Sequence[TreeEntry], areas: Collection[KeptArea], limit: int
) -> dict[KeptArea, Extras]:
    """Up to `limit` bytes are kept, the smallest files first. A .git is of use only whole."""
    found = {}
    for area in (each for each in KeptArea if each in areas):
        extras = found[area] = _Search(area, folders, tracked).run()
        if area is KeptArea.GIT and (extras.dropped or extras.room > limit):
            size = sum(each.size for each in (*extras.kept, *extras.dropped))
            extras.kept, extras.dropped = [], [Extra((".git",), size, 0)]
        candidates, extras.kept = sorted(extras.kept, key=lambda each: (each.size, each.parts)), []
        for each in candidates:
            fits = each.room <= limit
            limit -= each.room * fits
            (extras.kept if fits else extras.dropped).append(each)
    return found


def names_of(area: KeptArea, extras: Sequence[Extra]) -> list[str]:
    """The largest first. Several in one top folder are named as that."""
    above = {KeptArea.HOME: "~/", KeptArea.TMP: "/tmp/"}.get(area, "")
    counts, sizes = Counter(each.parts[0] for each in extras), Counter[str]()
    for each in extras:
        name = f"{each.parts[0]}/" if counts[each.parts[0]] > 1 else "/".join(each.parts)
        sizes[above + readable_name(name)] += each.room
    return [name for name, _ in sizes.most_common()]


class _Search:
    def __init__(self, area: KeptArea, folders: Layout, tracked: Sequence[TreeEntry]) -> None:
        self._area, self._root, self._found = area, area.folder(folders), Extras()
        own = tracked if area is KeptArea.CHECKOUT else ()
        self._tracked = {entry.path for entry in own if not entry.is_submodule}
        self._tracked_folders = {
            entry.path[:end] for entry in own for end, letter in enumerate(entry.path) if letter == "/"
        }
        facts, prefix = CheckoutState(folders.state).read(), f"{self._root.root.name}/"
        # What we put there ourselves comes again. A file in it that has changed since is the agent's.
        self._filled_at = {
            path.removeprefix(prefix): facts.installed_at
            for path in facts.installed
            if path.startswith(prefix)
        }
        if made := Folder(folders.checkout).status(ALTERNATES):
            self._filled_at |= {readable_name(e.path): made.st_ctime for e in own if e.is_submodule}

    def run(self) -> Extras:
        pending: list[tuple[Parts, float]] = [((".git",) if self._area is KeptArea.GIT else (), 0)]
        while pending:
            above, filled_at = pending.pop()
            try:
                pending += self._look_in(above, filled_at)
            except MissingFile:
                continue
            except FileError:
                self._found.dropped.append(Extra(above or (".",), 0, 0))
        return self._found

    def _look_in(self, above: Parts, filled_at: float) -> Iterator[tuple[Parts, float]]:
        """Notes its files, and yields the folders to look in next."""
        is_empty = True
        for name, is_folder in self._root.listing(above):
            is_empty, parts = False, (*above, name)
            if (path := "/".join(parts)) in self._tracked or self._is_passed_over(parts, path, is_folder):
                continue
            if len(self._found.kept) >= MOST_ENTRIES or len(parts) > DEEPEST:
                self._found.dropped.append(Extra(above or parts, 0, 0))
                return
            since = self._filled_at.get(readable_name(path), filled_at)
            if is_folder:
                yield parts, since
            else:
                self._note(parts, since)
        if is_empty and above:
            self._note(above, filled_at)

    def _is_passed_over(self, parts: Parts, path: str, is_folder: bool) -> bool:
        if self._area is KeptArea.GIT:
            return parts in _OF_THE_MIRROR or parts[-1].endswith(".lock")
        if self._area is KeptArea.CHECKOUT and parts == (".git",):
            return True
        if ".git" in parts:
            return False
        if not is_folder:
            return is_remakeable_file(parts[-1]) or parts[-1].startswith(DRAFT_PREFIX)
        is_home = self._area is KeptArea.HOME
        return path not in self._tracked_folders and is_remakeable_folder(self._root, parts, is_home=is_home)

    def _note(self, parts: Parts, filled_at: float) -> None:
        if not (status := self._root.status(parts)) or status.st_ctime <= filled_at:
            return
        is_file = stat.S_ISREG(status.st_mode)
        if is_file or stat.S_ISLNK(status.st_mode) or stat.S_ISDIR(status.st_mode):
            is_readable = not is_file or status.st_mode & stat.S_IRUSR
            extra = Extra(parts, status.st_size * is_file, status.st_mtime_ns)
            (self._found.kept if is_readable else self._found.dropped).append(extra)
