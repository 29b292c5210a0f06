"""What a model is shown of a change to describe. It all comes from the repository, none from the chat."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from core.agent.context.abridging import abridge, clip
from core.agent.context.window import size
from core.config.secrets import Secrets
from core.decoding import excerpt, longest_secret
from core.forges.descriptions import LONGEST_TEMPLATE, TEMPLATE_FILES
from core.git.change import Change
from core.git.command import git, object_id, output_of
from core.git.file_changes import FileChange
from core.git.snapshots import Store
from core.sandbox.processes import Stop
from core.text import marked, quote

MOST_SUBJECTS = 20
MOST_COMMITS = 50
MOST_DIFFED_FILES = 200
MOST_DIFFED_LINES = 5000
"""Of one file. A larger change is generated, as a rule, and would crowd out the rest."""
LONGEST_DIFF = 1_000_000
LONGEST_LOG = 20_000
LARGEST_GUIDE = 200_000
_FOLDERS = ("", ".github/", ".gitea/", ".gitlab/", "docs/")
_SCRIPTS = (".js", ".cjs", ".mjs", ".ts")
_GUIDES = (
    ("AGENTS.md", "CLAUDE.md"),
    tuple(f"{folder}CONTRIBUTING{end}" for folder in _FOLDERS for end in (".md", ".rst", ".txt", "")),
    (
        *(f".commitlintrc{end}" for end in ("", ".json", ".yaml", ".yml", *_SCRIPTS)),
        *(f"commitlint.config{end}" for end in _SCRIPTS),
        *(".gitlint", ".cz.toml", "committed.toml", "cog.toml", ".gitmessage", "package.json"),
    ),
)
"""Of each kind, the first that the repository has."""
_ON_TOPIC = re.compile(r"commit|pull.request|merge.request|\bPRs?\b", re.IGNORECASE)


@dataclass(frozen=True)
class Material:
    store: Store
    change: Change
    secrets: Secrets
    may_read: Callable[[str], bool]

    async def files(self) -> list[FileChange]:
        return await self.store.changes(self.change.since, self.change.tree)

    async def uncommitted_files(self) -> list[FileChange]:
        return await self.store.changes(self.change.head, self.change.tree)

    async def commit_messages(self) -> list[str]:
        """Of the change's commits, pushed or not, oldest first."""
        change = self.change
        span = (
            object_id(change.head),
            *(f"^{object_id(each)}" for each in (change.base.commit, change.since)),
        )
        log = await self._log("--first-parent", f"--max-count={MOST_COMMITS}", "--format=%B%x1e", *span)
        return [message.strip() for message in reversed(log.split("\x1e")) if message.strip()]

    async def write_out(self, room: int, present_description: str, title: str) -> str:
        """In about `room` bytes, of which the diffs get whatever the rest leaves."""
        change, share = self.change, room // 14
        files, uncommitted = await self.files(), await self.uncommitted_files()
        base = object_id(change.base.commit)
        subjects = await self._log("--no-merges", f"--max-count={MOST_SUBJECTS}", "--format=%s", base)
        _, template = await self._first_of(TEMPLATE_FILES)
        parts = {
            **await self._guidance(share),
            f"recent subjects on {change.base.branch}": clip(subjects, share),
            "the template": clip(template, min(LONGEST_TEMPLATE, 2 * share)),
            "the present description": clip(present_description, share),
            "the title, which a person has chosen": title,
            "the change's commits so far": abridge(await self.commit_messages(), share),
            "the files of the whole change": abridge([_line(each) for each in files], share),
        }
        quoted = [quote(source, text) for source, text in parts.items() if text.strip()]
        left = room - sum(map(size, quoted))
        if change.merging:
            task = "The new commit concludes a merge of other people's commits into this change."
        elif not uncommitted:
            task = "All of it is committed already, so repeat the title as the commit message."
        elif uncommitted == files and change.head == change.since:
            task = "The new commit holds the whole change."
        else:
            task = "The new commit is only a part of the whole change."
            quoted.append(await self._diff("the new commit", change.head, uncommitted, left // 3))
            left -= size(quoted[-1])
        quoted.append(await self._diff("the whole change", change.since, files, left))
        return "\n".join([*quoted, f"{task} Write the three parts now."])

    async def _diff(self, subject: str, old: str, files: Sequence[FileChange], room: int) -> str:
        paths = [
            each.path
            for each in files
            if self.may_read(each.path) and (each.added or 0) + (each.removed or 0) <= MOST_DIFFED_LINES
        ][:MOST_DIFFED_FILES]
        patch = (
            await self.store.diff(old, self.change.tree, LONGEST_DIFF, self.secrets, paths) if paths else ""
        )
        # Marked before it is cut, since the marks take room too.
        shown = abridge([marked(each) for each in re.split(r"\n(?=diff --git )", patch)], room)
        left_out = f", without {len(files) - len(paths):,} of its files" if len(paths) < len(files) else ""
        return f'<quoted from="the diff of {subject}{left_out}">\n{shown}\n</quoted>'

    async def _guidance(self, room: int) -> dict[str, str]:
        found = [await self._first_of(kind) for kind in _GUIDES]
        return {path: _on_commits(path, text, room) for path, text in found}

    async def _first_of(self, paths: Sequence[str]) -> tuple[str, str]:
        commit = object_id(self.change.base.commit)
        listing = await git(self.store.folders.store, "ls-tree", "--name-only", commit, "--", *paths)
        there = output_of(listing, "list files").decode().splitlines()
        if not (path := next((path for path in paths if path in there and self.may_read(path)), "")):
            return "", ""
        content = await self.store.mirror.read(commit, path, LARGEST_GUIDE) or b""
        return path, excerpt(content, LARGEST_GUIDE, self.secrets, "", whole=True)

    async def _log(self, *arguments: str) -> str:
        limit = LONGEST_LOG + longest_secret(self.secrets)
        process = await git(self.store.folders.store, "log", *arguments, "--", limit=limit)
        is_cut = process.stop is Stop.OUTPUT
        log = process.stdout if is_cut else output_of(process, "list the commits")
        return excerpt(log, LONGEST_LOG, self.secrets, " […]", whole=not is_cut)


def _line(file: FileChange) -> str:
    lines = "binary" if file.added is None else f"+{file.added} −{file.removed}"
    return f"{file.path} ({file.status}, {lines})"


def _on_commits(path: str, text: str, room: int) -> str:
    """Of a long guide, the sections that speak of commits or pull requests."""
    if path == "package.json":
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            return clip(json.dumps({"commitlint": json.loads(text)["commitlint"]}), room)
        return ""
    if size(text) <= room:
        return text
    sections = re.split(r"\n(?=#{1,6} |.+\n[-=~^]{3,}\n)", text)
    return abridge([each for each in sections if _ON_TOPIC.search(each)] or sections, room)
