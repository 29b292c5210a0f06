"""Pushes one commit from a session's store to one branch, never by force."""

import re
from pathlib import Path

from core.decoding import readable
from core.errors import RepositoryError
from core.git.command import object_id
from core.git.remote import Remote
from core.network.obstacles import obstacle_in

PUSH_SECONDS = 900
LONGEST_REASON = 400
_OPTIONS = ("--porcelain", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
_OVERTAKEN = re.compile(
    r"fetch first|non-fast-forward|failed to update ref|cannot lock ref|incorrect old value"
)
_FORBIDDEN = re.compile(r"remote rejected|error: 403|permission .*denied|not allowed", re.IGNORECASE)
_HIDDEN = re.compile(r"refused access|not found", re.IGNORECASE)


class Overtaken(RepositoryError):
    """Someone else pushed to the branch first."""


class Forbidden(RepositoryError):
    """The repository is there, and won't take this."""


async def push(remote: Remote, store: Path, commit: str, branch: str) -> None:
    refspec = f"{object_id(commit)}:refs/heads/{branch}"
    process = await remote.run(store, PUSH_SECONDS, "push", *_OPTIONS, "--", remote.url, refspec)
    if process.ok:
        return
    if obstacle := obstacle_in(process.stderr, remote.url):
        raise RepositoryError(f"Can't push {branch}: {obstacle}.")
    said = f"{readable(process.stdout)}\n{process.stderr}"
    if _OVERTAKEN.search(said):
        raise Overtaken(f"{branch} keeps moving, or can't be written. Try again in a moment.")
    reasons = re.findall(r"^remote: *(\S.*?)\s*$", said, re.MULTILINE) or re.findall(
        r"rejected\] \((.*)\)", said
    )
    reason = " ".join(reasons)[:LONGEST_REASON].rstrip(".") or process.complaint
    kind = Forbidden if _FORBIDDEN.search(said) else RepositoryError
    raise kind(f"Can't push {branch}: {reason}. Check that the project's credentials may write there.")


async def shows_branch(remote: Remote, branch: str) -> bool:
    """False too of a private repository that the credentials can't see."""
    try:
        return bool(await head_of(remote, branch))
    except RepositoryError as error:
        if _HIDDEN.search(str(error)):
            return False
        raise


async def head_of(remote: Remote, branch: str) -> str | None:
    return (await remote.list_refs()).refs.get(f"refs/heads/{branch}")
