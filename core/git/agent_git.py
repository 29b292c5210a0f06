"""The checkout's own .git. The agent can write it, so it is read as plain files, and as data.

No git ever runs with its config or hooks, apart from the agent's own.
"""

import asyncio
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from cachetools import LRUCache

from core.decoding import readable, readable_name
from core.errors import FileError
from core.git.change import Change
from core.git.command import git
from core.sandbox.folder import Folder
from core.sandbox.layout import Layout

LARGEST_FILE = 1_000_000
LARGEST_REF_LIST = 50_000_000
MOST_LISTED = 200
MOST_BRANCHINGS = 5
REFLOG_TAIL = 20_000
# Those that decide what `git add` stages, and that name no program.
_STAGING = ("core.filemode", "core.autocrlf", "core.eol", "core.symlinks", "core.ignorecase")
_UNDER_WAY = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
}
_ID = r"[0-9a-f]{64}|[0-9a-f]{40}"
_BRANCH = re.compile(
    r"(?!.*(?:\.\.|@\{|//|/\.|\.lock(?:/|$)|[/.]$))[^-./\0- ~^:?*\[\\][^\0- ~^:?*\[\\]{0,240}"
)
_MOVE = re.compile(
    r"""\t(?: checkout:\ moving\ from\ \S+\ to\ (?P<checkout>\S+)
            | (?:reset:\ moving\ to | rebase.*\ \(start\):\ checkout)\ (?P<reset>\S+)
            | merge\ (?P<merge>\S+):\ Fast-forward )$""",
    re.VERBOSE,
)
_parsed: LRUCache[bytes, dict[str, str]] = LRUCache(64)


@dataclass(frozen=True)
class Position:
    head: str | None = None
    """None if .git is gone, broken or has no commit."""
    branch: str | None = None
    merging: tuple[str, ...] = ()
    unfinished: str = ""


@dataclass(frozen=True)
class AgentGit:
    position: Position
    came_from: tuple[str, ...] = ()
    """The origin's branches that it was told to start from, the likeliest first."""
    has_fast_forwarded: bool = False
    """A merge has put HEAD on another branch's commit, which is no sign that the work is for that branch."""
    branches: Mapping[str, str] = field(default_factory=dict)
    has_stash: bool = False
    tips: frozenset[str] = frozenset()
    """The commits of its stashes, branches and new tags."""
    worktrees: tuple[str, ...] = ()
    """From the checkout, or absolute for one outside it."""
    excludes: bytes = b""
    staging: Mapping[str, str] = field(default_factory=dict)


def position_of(checkout: Folder) -> Position:
    return _Files(checkout).position


def local_tips(checkout: Folder) -> dict[str, str]:
    """The commit of each stash, local branch and new tag, by a name such as "branch fix"."""
    return _Files(checkout).tips


async def read_agent_git(checkout: Folder, folders: Layout, visible: Layout) -> AgentGit:
    files, home = _Files(checkout), Folder(folders.home)

    def configs() -> bytes:
        shared = (_read(home, name) for name in (".config/git/config", ".gitconfig"))
        return b"\n".join([*shared, _read(checkout, ".git/config")])

    config = await _parse_config(await asyncio.to_thread(configs))

    def excludes() -> Iterator[bytes]:
        named = config.get("core.excludesfile", "~/.config/git/ignore")
        path = visible.checkout / re.sub("^~(?=/)", lambda _: str(visible.home), named)
        for root, folder in ((visible.home, home), (visible.checkout, checkout)):
            if path.is_relative_to(root):
                yield _read(folder, str(path.relative_to(root)))
        yield _read(checkout, ".git/info/exclude")

    def read() -> AgentGit:
        return AgentGit(
            files.position,
            came_from=tuple(files.came_from(config)),
            has_fast_forwarded=files.has_fast_forwarded,
            branches=dict(islice(files.branches.items(), MOST_LISTED)),
            has_stash=bool(files.ref("refs/stash")),
            tips=frozenset(files.tips.values()),
            worktrees=tuple(str(path).removeprefix(f"{visible.checkout}/") for path in files.worktrees()),
            excludes=b"\n".join(excludes()),
            staging={key: config[key] for key in _STAGING if re.fullmatch(r"\w+", config.get(key, ""))},
        )

    return await asyncio.to_thread(read)


def move_head(checkout: Folder, change: Change, seen_at_origin: Mapping[str, str]) -> None:
    """As `git reset --soft` would. `seen_at_origin` has the branches whose commit has just been learnt."""
    files = {f"refs/remotes/origin/{name}": commit for name, commit in seen_at_origin.items()}
    if change.merging:
        files |= {"MERGE_HEAD": "\n".join(change.merging), "MERGE_MSG": "Merge newer commits"}
    # The folder is the agent's to break, and then the last snapshot stands in for it.
    with suppress(FileError):
        if checkout.is_folder((".git",)):
            is_on_branch = change.branch and _write(checkout, f"refs/heads/{change.branch}", change.head)
            files["HEAD"] = f"ref: refs/heads/{change.branch}" if is_on_branch else change.head
            for name, text in files.items():
                _write(checkout, name, text)


def spare_branch(checkout: Folder, target: Change) -> str | None:
    """`move_head` is about to take back a branch that isn't checked out, so its commits get another."""
    files = _Files(checkout)
    tip = files.branches.get(target.branch or "")
    if not tip or tip in (target.head, files.position.head):
        return None
    name = f"undone-{tip[:10]}"
    return name if _write(checkout, f"refs/heads/{name}", tip) else None


def _write(checkout: Folder, name: str, text: str) -> bool:
    with suppress(FileError):
        checkout.replace((".git", *name.split("/")), f"{text}\n".encode())
        return True
    return False


def _read(folder: Folder, name: str, limit: int = LARGEST_FILE) -> bytes:
    with suppress(FileError):
        return folder.read(tuple(name.split("/")), limit)
    return b""


async def _parse_config(text: bytes) -> dict[str, str]:
    if (known := _parsed.get(text)) is None:
        listing = await git(
            Path(os.devnull), "config", "-z", "--no-includes", "--file=-", "--list", stdin=text
        )
        pairs = (entry.partition("\n") for entry in listing.stdout.decode(errors="replace").split("\0"))
        known = _parsed[text] = {key: value for key, _, value in pairs}
    return known


@dataclass(frozen=True)
class _Files:
    checkout: Folder

    @cached_property
    def position(self) -> Position:
        text = self._text("HEAD").strip()
        name = text.removeprefix("ref: refs/heads/")
        branch = name if name != text and _BRANCH.fullmatch(name) else None
        if not (head := self.ref(f"refs/heads/{name}") if name != text else self.ref("HEAD")):
            return Position()
        under_way = next((what for name, what in _UNDER_WAY.items() if self._exists(name)), "")
        merging = re.findall(rf"^(?:{_ID})$", self._text("MERGE_HEAD"), re.MULTILINE) if under_way else []
        return Position(head, branch, tuple(merging[:MOST_LISTED]), under_way)

    @cached_property
    def branches(self) -> dict[str, str]:
        listed = re.findall(rf"^(?:{_ID}) refs/heads/(.+)$", self._packed, re.MULTILINE)
        loose = self.checkout.regular_files(MOST_LISTED, below=(".git", "refs", "heads"))
        names = {*listed[:MOST_LISTED], *("/".join(parts[3:]) for parts in loose)}
        tips = {name: self.ref(f"refs/heads/{name}") for name in sorted(names) if _BRANCH.fullmatch(name)}
        return {name: tip for name, tip in tips.items() if tip}

    @property
    def tips(self) -> dict[str, str]:
        stashed = re.findall(rf"^(?:{_ID}) ({_ID}) ", "\n".join(self._reflog("refs/stash")), re.MULTILINE)
        stashes = dict.fromkeys([self.ref("refs/stash"), *reversed(stashed)])
        loose = self.checkout.regular_files(MOST_LISTED, below=(".git", "refs", "tags"))
        tags = sorted(filter(_BRANCH.fullmatch, ("/".join(parts[3:]) for parts in loose)))
        tips = {
            **{f"stash {number}": tip for number, tip in enumerate(stashes)},
            **{f"branch {name}": tip for name, tip in self.branches.items()},
            **{f"tag {readable_name(name)}": self.ref(f"refs/tags/{name}") for name in tags},
        }
        return {name: tip for name, tip in tips.items() if tip}

    def ref(self, name: str) -> str | None:
        if loose := self._text(name).strip():
            return loose if re.fullmatch(_ID, loose) else None
        before, found, _ = self._packed.partition(f" {name}\n")
        packed = before.rpartition("\n")[2]
        return packed if found and re.fullmatch(_ID, packed) else None

    def came_from(self, config: Mapping[str, str]) -> Iterator[str]:
        def at_origin(name: str) -> Iterator[str]:
            if found := re.fullmatch(r"(?:(?:refs/)?remotes/)?origin/([^~^]+).*", name):
                yield found[1]
            elif config.get(f"branch.{name}.remote") == "origin":
                yield config.get(f"branch.{name}.merge", "").removeprefix("refs/heads/")

        moves, name = self._moves, self.position.branch
        for _ in range(MOST_BRANCHINGS):
            while moves and moves[-1][0] != "checkout":
                *moves, (kind, target) = moves
                yield from at_origin(target) if kind != "merge" else ()
            if not (name := name or (moves[-1][1] if moves else None)):
                return
            log = "\n".join(self._reflog(f"refs/heads/{name}"))
            sources = re.findall(r"\tbranch: (?:Created from|Reset to) (\S+)$", log, re.MULTILINE)[-1:]
            for each in (name, *sources):
                yield from at_origin(each)
            if sources != ["HEAD"] or ("checkout", name) not in moves:
                return
            # It grew from whatever was checked out before it.
            moves, name = moves[: moves.index(("checkout", name))], None

    @property
    def has_fast_forwarded(self) -> bool:
        latest = takewhile(lambda move: move[0] == "merge", reversed(self._moves))
        return any(latest)

    @cached_property
    def _moves(self) -> list[tuple[str, str]]:
        """What has moved HEAD to a commit of someone else's, and by what name. Oldest first."""
        return [
            (found.lastgroup or "", found[found.lastindex or 0])
            for found in map(_MOVE.search, self._reflog("HEAD"))
            if found
        ]

    def worktrees(self) -> Iterator[Path]:
        for parts in self.checkout.regular_files(MOST_LISTED, below=(".git", "worktrees")):
            if parts[3:] == ("gitdir",):
                yield Path(self._text("/".join(parts[1:])).strip()).parent

    @cached_property
    def _packed(self) -> str:
        return readable(_read(self.checkout, ".git/packed-refs", LARGEST_REF_LIST))

    def _reflog(self, ref: str) -> list[str]:
        with suppress(FileError), self.checkout.open((".git", "logs", *ref.split("/"))) as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - REFLOG_TAIL))
            return readable(file.read(REFLOG_TAIL)).split("\n")
        return []

    def _text(self, name: str) -> str:
        return readable(_read(self.checkout, f".git/{name}"))

    def _exists(self, name: str) -> bool:
        return self.checkout.status((".git", name)) is not None
