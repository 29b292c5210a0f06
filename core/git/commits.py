"""Makes and compares commits in a session's store. Only objects are read, never a work tree."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from core.config.forge import Commits
from core.decoding import readable
from core.errors import WorkspaceError
from core.git.command import GIT_SECONDS, NO_CONFIG, ensure_git_folder, git, object_id, output_of
from core.sandbox.processes import Bounds, Program, run


@dataclass(frozen=True)
class Graph:
    folder: Path

    async def tree_of(self, commit: str) -> str:
        return await self._ask("find the commit's files", "rev-parse", f"{object_id(commit)}^{{tree}}")

    async def contains(self, tips: Sequence[str], commit: str) -> bool:
        """Whether `commit` is in the history of any of the tips."""
        for tip in tips:
            if (await git(self.folder, "merge-base", "--is-ancestor", object_id(commit), object_id(tip))).ok:
                return True
        return False

    async def independent(self, commits: Sequence[str]) -> list[str]:
        """Those that no other contains, in the given order."""
        kept = await self._ask("compare commits", "merge-base", "--independent", *map(object_id, commits))
        return [commit for commit in dict.fromkeys(commits) if commit in kept.split()]

    async def merge_base(self, commit: str, tips: Sequence[str]) -> str:
        process = await git(self.folder, "merge-base", object_id(commit), *map(object_id, tips))
        if process.code == 1:
            raise WorkspaceError("The change shares no history with its base branch. Start a new thread.")
        return readable(output_of(process, "find the merge base")).strip()

    async def first_file(self, commit: str, paths: Sequence[str], limit: int) -> str:
        """The start of the first of these files that the commit has."""
        listing = await self._ask("list files", "ls-tree", "--name-only", object_id(commit), "--", *paths)
        if not (path := next((path for path in paths if path in listing.splitlines()), None)):
            return ""
        return readable((await git(self.folder, "cat-file", "blob", f"{commit}:{path}", limit=limit)).stdout)

    async def commit(self, tree: str, parents: Sequence[str], message: str, author: Commits) -> str:
        env = {**NO_CONFIG, "PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": str(self.folder)}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": author.name, f"GIT_{role}_EMAIL": author.email}
        if author.gpg_home:
            env["GNUPGHOME"] = str(author.gpg_home)
        argv = ["git", "-c", f"gpg.format={'ssh' if author.ssh_key else 'openpgp'}", "commit-tree"]
        argv += [f"--gpg-sign={author.ssh_key or author.gpg_key}"] if author.is_signed else []
        argv += [*(word for parent in parents for word in ("-p", object_id(parent))), object_id(tree)]
        process = await run(Program(argv, env, stdin=message.encode()), Bounds(GIT_SECONDS))
        if author.is_signed and not process.ok:
            raise WorkspaceError(
                f"Git couldn't sign the commit: {process.complaint}. The key in the project's `commits` "
                "must be a private one, with no passphrase, that only the service's user can read."
            )
        return readable(output_of(process, "make the commit")).strip()

    async def _ask(self, purpose: str, *arguments: str) -> str:
        return readable(output_of(await git(self.folder, *arguments), purpose)).strip()


async def check_signing(author: Commits) -> str:
    with tempfile.TemporaryDirectory(prefix="threadsmith-") as name:
        await asyncio.to_thread(ensure_git_folder, Path(name), like="0" * 40)
        empty = readable(output_of(await git(Path(name), "mktree", stdin=b""), "make a tree")).strip()
        await Graph(Path(name)).commit(empty, [], "A trial", author)
    return f"commits are signed as {author.name} <{author.email}>"
