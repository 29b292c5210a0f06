"""The remote `origin` of a thread's checkout: a read-only git server that answers from the mirror.

The service brings the mirror up to date for each connection, so no credential enters the sandbox, and
whatever a command has fetched is in the mirror too. It speaks version 2 of git's protocol over git://,
which needs no curl in an image and ignores proxy variables. See gitprotocol-v2(5).
"""

import asyncio
import re
import socket
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from secrets import compare_digest, token_hex

import structlog

from core.errors import RepositoryError, WorkspaceError
from core.git.command import git, git_environment, output_of
from core.git.mirror import Mirror
from core.git.remote import FETCH_SECONDS, PULL_FOLDERS
from core.sandbox.processes import Bounds, Program, started

MOST_AT_ONCE = 4
LARGEST_REQUEST = 4_000_000
MOST_FETCHED_SINGLY = 50
"""Pull requests, in one request."""
IDLE_SECONDS = 300
PARTING_SECONDS = 5
CALLS_IN_A_BURST = 30
SECONDS_BETWEEN_CALLS = 3.0
"""After a burst. A fetch waits for its turn, since an answer without a call could be stale."""
NO_PUSH = "Nothing can be pushed from here. Use the pull_request tool to push your work."
_READ_ONLY_ADVICE = (
    "The checkout is read-only, so `git fetch` can't move its refs. `git ls-remote origin BRANCH` brings "
    "a branch's newest commit and prints its id, for `git log`, `git diff` and `git show`. For a pull "
    "request: `git fetch --dry-run origin pull/N/head && git ls-remote origin pull/N/head`."
)
_AWAY = (
    "The origin can't be read right now, so nothing was fetched, and origin/* may be out of date. "
    "Try again later. The service's log has the cause."
)
_NOT_GIT = "That is not a request of git's protocol."
_FLUSH = b"0000"
_CHUNK = 256 * 1024
_REMOTE = """\
[remote "origin"]
\turl = {url}
\tfetch = +refs/heads/*:refs/remotes/origin/*
[protocol]
\tversion = 2
# Submodules are plain folders here.
[fetch]
\trecurseSubmodules = false
# So that a new branch gets our answer too, and not advice on setting an upstream.
[push]
\tdefault = current
"""

logger = structlog.get_logger()


def add_origin(git_folder: Path, default: str | None, branch: str | None, tracks: str | None) -> None:
    """Gives a new checkout's .git `origin/HEAD`, and has its `branch` track the origin's branch `tracks`.

    The remote's address is not among it: that comes with each run, from `Origin.git_config`.
    """
    # `git remote get-url` knows only remotes that the repository's own config mentions.
    config = '[remote "origin"]\n\tskipFetchAll = false\n'
    if branch and tracks:
        merge = _quoted(f"refs/heads/{tracks}")
        config += f"[branch {_quoted(branch)}]\n\tremote = origin\n\tmerge = {merge}\n"
    with (git_folder / "config").open("a", encoding="utf-8") as file:
        file.write(config)
    if default:
        (remote := git_folder / "refs/remotes/origin").mkdir(parents=True, exist_ok=True)
        (remote / "HEAD").write_text(f"ref: refs/remotes/origin/{default}\n", encoding="utf-8")


def advice_on_fetching(output: str) -> str:
    """For a command that ran in a read-only checkout. Git gives up there before it asks us."""
    return _READ_ONLY_ADVICE if re.search("FETCH_HEAD'?: Read-only file system", output) else ""


class _Refusal(Exception):
    """Git prints it as one line, and fails."""


class Origin:
    """Serves one run."""

    def __init__(self, mirror: Mirror, *, is_confined: bool) -> None:
        self._mirror = mirror
        # Without a sandbox it listens on the host's loopback, where other users can connect.
        self._path = "/origin.git" if is_confined else f"/{token_hex(16)}/origin.git"
        self._room = asyncio.Semaphore(MOST_AT_ONCE)
        self._rested_at = 0.0

    def git_config(self, port: int, checkout: Path, included: Path) -> tuple[str, str]:
        """Lines for the system's config, and the file `included`. Other repositories get no such remote."""
        own = re.sub(r"([\\*?\[])", r"\\\1", str(checkout / ".git"))
        conditions = "".join(
            f"[includeIf {_quoted(f'gitdir:{pattern}')}]\n\tpath = {_quoted(str(included))}\n"
            for pattern in (own, f"{own}/worktrees/*")
        )
        return conditions, _REMOTE.format(url=f"git://127.0.0.1:{port}{self._path}")

    async def serve(self, connection: socket.socket) -> None:
        client = _Client(connection)
        with suppress(EOFError, OSError):
            try:
                await self._admit(client)
                async with self._room, asyncio.timeout(FETCH_SECONDS):
                    await self._converse(client)
            except _Refusal as refusal:
                await client.refuse(str(refusal))
            except WorkspaceError as error:
                logger.warning("A command's git fetch failed", cause=str(error))
                await client.refuse(_AWAY)

    async def _admit(self, client: "_Client") -> None:
        greeting, *parameters = (await client.packet())[4:].split(b"\0")
        service, _, path = greeting.partition(b" ")
        if not compare_digest(path, self._path.encode()):
            raise _Refusal("There is no such repository here. Only `origin` itself can be fetched.")
        if service == b"git-receive-pack":
            raise _Refusal(NO_PUSH)
        if service != b"git-upload-pack":
            raise _Refusal("The origin can only be fetched from.")
        if b"version=2" not in parameters:
            raise _Refusal("Fetching needs git 2.18 or later, with protocol.version=2.")

    async def _converse(self, client: "_Client") -> None:
        await self._wait_for_turn()
        listing = await self._mirror.current()
        if not listing.refs:
            raise _Refusal("The origin is empty now.")
        hashing = b"sha256" if len(next(iter(listing.refs.values()))) == 64 else b"sha1"
        await client.answer([b"version 2", b"ls-refs", b"fetch=shallow", b"object-format=" + hashing])
        pulls: Mapping[str, str] = {}
        while packets := await client.request():
            lines = [packet[4:].removesuffix(b"\n") for packet in packets]
            if b"command=ls-refs" in lines:
                prefixes = tuple(_values(lines, b"ref-prefix ")) or (b"",)
                pulls = await self._pull_heads(prefixes)
                await client.answer(await self._refs(listing.default, pulls, prefixes, lines))
            elif b"command=fetch" in lines:
                await self._bring(_values(lines, b"want "), pulls)
                await self._upload(client, b"".join(packets) + _FLUSH)
            else:
                raise _Refusal(_NOT_GIT)

    async def _pull_heads(self, prefixes: tuple[bytes, ...]) -> Mapping[str, str]:
        """There may be a great many, so the mirror takes only those that a command asks for."""
        folders = [folder.encode() for folder in PULL_FOLDERS]
        if not any(
            each.startswith(folder) or folder.startswith(each) for each in prefixes for folder in folders
        ):
            return {}
        await self._wait_for_turn()
        pulls = await self._mirror.remote.list_pull_heads()
        # Git then finds them among the objects that it borrows, so a read-only checkout has them too.
        await self._fetch_singly(pulls.keys() & {each.decode(errors="replace") for each in prefixes})
        return pulls

    async def _refs(
        self, default: str | None, pulls: Mapping[str, str], prefixes: tuple[bytes, ...], options: list[bytes]
    ) -> list[bytes]:
        shown = await git(self._mirror.path, "show-ref", "--heads", "--tags", "--dereference")
        refs: dict[bytes, bytes] = {}
        for line in output_of(shown, "read the mirror").splitlines():
            commit, _, name = line.partition(b" ")
            if not name.endswith(b"^{}"):
                refs[name] = line
            elif b"peel" in options:
                refs[name.removesuffix(b"^{}")] += b" peeled:" + commit
        if default and (head := refs.get(target := f"refs/heads/{default}".encode())):
            refs[b"HEAD"] = (
                head.split()[0] + b" HEAD" + (b" symref-target:" + target) * (b"symrefs" in options)
            )
        refs |= {name.encode(): f"{commit} {name}".encode() for name, commit in pulls.items()}
        return await asyncio.to_thread(_matching, refs, prefixes)

    async def _bring(self, wanted: Sequence[bytes], pulls: Mapping[str, str]) -> None:
        if not all(re.fullmatch(rb"[0-9a-f]{40}|[0-9a-f]{64}", each) for each in wanted):
            raise _Refusal(_NOT_GIT)
        if not (missing := await self._mirror.lacking(each.decode() for each in wanted)):
            return
        names = {commit: name for name, commit in pulls.items()}
        # Asked for by its id, a forge also gives a commit of any fork, or one that was purged.
        try:
            await self._fetch_singly({names[commit] for commit in missing if commit in names})
        except RepositoryError as error:
            logger.warning("A command's git fetch failed", cause=str(error))
        if missing := await self._mirror.lacking(missing):
            raise _Refusal(
                f"No branch or tag of the origin has {missing[0]}. Check the id, or fetch a pull request "
                "that has it, as in `git fetch origin pull/12/head`."
            )

    async def _fetch_singly(self, refs: set[str]) -> None:
        if len(refs) > MOST_FETCHED_SINGLY:
            raise _Refusal(
                f"At most {MOST_FETCHED_SINGLY} pull requests can be fetched at once. "
                "Name those that you need, as in `git fetch origin pull/12/head`."
            )
        if refs:
            await self._wait_for_turn()
            await self._mirror.fetch_refs(sorted(refs))

    async def _upload(self, client: "_Client", request: bytes) -> None:
        """Through a socket, so that git makes the pack no faster than the command reads it."""
        loop = asyncio.get_running_loop()
        command = 'exec git -c pack.threads=1 upload-pack --strict --stateless-rpc "$GIT_DIR" >&0'
        env = git_environment(self._mirror.path) | {"GIT_PROTOCOL": "version=2"}
        ours, theirs = socket.socketpair()
        with ours, theirs, theirs.makefile("rb") as channel:
            ours.setblocking(False)
            program = Program(["/bin/sh", "-c", command], env, stdin=channel)
            async with started(program, Bounds(FETCH_SECONDS)) as process:
                channel.close()
                theirs.close()
                await loop.sock_sendall(ours, request)
                while chunk := await loop.sock_recv(ours, _CHUNK):
                    await client.send(chunk)
                await process.wait_for_exit(IDLE_SECONDS)
        if not process.ok:
            logger.warning("A command's git fetch failed", cause=process.complaint)
            raise _Refusal("Git couldn't answer that request. The service's log has the cause.")

    async def _wait_for_turn(self) -> None:
        """Comes before each call to the real origin."""
        now = time.monotonic()
        self._rested_at = max(self._rested_at, now) + SECONDS_BETWEEN_CALLS
        await asyncio.sleep(self._rested_at - now - CALLS_IN_A_BURST * SECONDS_BETWEEN_CALLS)


class _Client:
    """Git's packets, each of which begins with its length in four hex digits."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._received = bytearray()

    async def packet(self) -> bytes:
        await self._receive(4)
        if not re.fullmatch(rb"[0-9a-f]{4}", self._received[:4]):
            raise _Refusal(_NOT_GIT)
        # The lengths below 4 are marks, with no content.
        await self._receive(size := max(int(self._received[:4], 16), 4))
        packet = bytes(self._received[:size])
        del self._received[:size]
        return packet

    async def request(self) -> list[bytes]:
        """Empty when git has no more to ask."""
        packets, size = [], 0
        while (packet := await self.packet()) != _FLUSH:
            packets.append(packet)
            if (size := size + len(packet)) > LARGEST_REQUEST:
                raise _Refusal(f"A request may have {LARGEST_REQUEST:,} bytes. Fetch fewer refs at once.")
        return packets

    async def answer(self, lines: Iterable[bytes]) -> None:
        await self.send(b"".join(_packet(line + b"\n") for line in lines) + _FLUSH)

    async def refuse(self, reason: str) -> None:
        await self.send(_packet(f"ERR {reason}".encode()))
        # Git may still be writing. Hung up on, it would die of SIGPIPE without a word.
        self._connection.shutdown(socket.SHUT_WR)
        async with asyncio.timeout(PARTING_SECONDS):
            while await asyncio.get_running_loop().sock_recv(self._connection, _CHUNK):
                await asyncio.sleep(0)

    async def send(self, content: bytes) -> None:
        async with asyncio.timeout(IDLE_SECONDS):
            await asyncio.get_running_loop().sock_sendall(self._connection, content)
        # Neither sending nor receiving yields while its socket is ready.
        await asyncio.sleep(0)

    async def _receive(self, size: int) -> None:
        while len(self._received) < size:
            await asyncio.sleep(0)
            async with asyncio.timeout(IDLE_SECONDS):
                chunk = await asyncio.get_running_loop().sock_recv(self._connection, 16 * 1024)
            if not chunk:
                raise EOFError
            self._received += chunk


def _packet(content: bytes) -> bytes:
    return b"%04x%b" % (len(content) + 4, content)


def _values(lines: Iterable[bytes], key: bytes) -> list[bytes]:
    return [line.removeprefix(key) for line in lines if line.startswith(key)]


def _matching(refs: Mapping[bytes, bytes], prefixes: Sequence[bytes]) -> list[bytes]:
    # By length, so that the work doesn't grow with refs times prefixes.
    wanted, longest = set(prefixes), max(map(len, refs))
    lengths = {len(prefix) for prefix in wanted if len(prefix) <= longest}
    return [refs[name] for name in sorted(refs) if any(name[:length] in wanted for length in lengths)]


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
