"""The command lines that confine a program, and the network and the overlays that a run's commands share."""

import asyncio
import os
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from core.errors import WorkspaceError
from core.sandbox.processes import Bounds, Program, started, within
from core.sandbox.sandbox import USER_ID, Mount, MountAccess, Network, Overlays

START_SECONDS = 20
SHARED_MEMORY = 1 << 30
_IDENTITY = ("--unshare-user", "--uid", str(USER_ID), "--gid", str(USER_ID), "--cap-drop", "ALL")
_JOINS = {"ns/user": "--user", "ns/net": "--net", "ns/mnt": "--mount"}
_OPTIONS = {
    MountAccess.READ: "--ro-bind-try",
    MountAccess.WRITE: "--bind",
    MountAccess.LINK: "--symlink",
    MountAccess.EMPTY: "--tmpfs",
    MountAccess.SEAL: "--remount-ro",
}
# A socket stays in the network where it was made, so the service can listen there with no relay inside.
# A port that can't be had, such as one below 1024, is left out.
_HOLDER = """
import _socket as s, posix, sys, time
service = s.socket(fileno=0)
for port in sys.argv[1:]:
    listener = s.socket()
    try:
        listener.bind(("127.0.0.1", int(port)))
    except OSError:
        continue
    listener.listen(1024)
    service.sendmsg([b"."], [(s.SOL_SOCKET, s.SCM_RIGHTS, listener.fileno().to_bytes(4, sys.byteorder))])
posix.write(1, b"%d" % posix.getpid())
time.sleep(60)
"""
# `volatile` spares unmounting a sync of the whole disk. Folders go by descriptor, so no name needs escaping.
_MOUNTER = """
import ctypes, os, sys, time
libc = ctypes.CDLL(None, use_errno=True)
def check(failed):
    if failed:
        sys.exit(os.strerror(ctypes.get_errno()))
check(libc.setns(os.open(sys.argv[1], os.O_RDONLY), 0) or libc.unshare(0x20000))
for start in range(2, len(sys.argv), 3):
    upper, lower, work = (b"/proc/self/fd/%d" % os.open(path, os.O_PATH) for path in sys.argv[start:][:3])
    options = b"upperdir=%b,lowerdir=%b,workdir=%b,userxattr,volatile" % (upper, lower, work)
    check(libc.mount(b"overlay", upper, b"overlay", ctypes.c_ulong(0), options))
os.write(1, b"%d" % os.getpid())
time.sleep(60)
"""


class Namespaces:
    """Those of a process that has since ended. They last until `close`."""

    def __init__(self, holder: int, names: Sequence[str], channel: socket.socket | None = None) -> None:
        with ExitStack() as stack:
            self.listeners = [stack.enter_context(each) for each in (_received(channel) if channel else ())]
            self.paths: dict[str, str] = {}
            for name in names:
                stack.callback(os.close, descriptor := os.open(f"/proc/{holder}/{name}", os.O_RDONLY))
                self.paths[name] = f"/proc/{os.getpid()}/fd/{descriptor}"
            self._held = stack.pop_all()

    @property
    def root(self) -> Path:
        return Path(self.paths["root"])

    def close(self) -> None:
        self._held.close()


def _received(channel: socket.socket) -> Iterator[socket.socket]:
    channel.setblocking(False)
    with suppress(BlockingIOError):
        while descriptors := socket.recv_fds(channel, 1, 1)[1]:
            os.set_inheritable(descriptors[0], False)
            yield socket.socket(fileno=descriptors[0])


@dataclass(frozen=True)
class Bubblewrap:
    bwrap: str
    nsenter: str
    can_disable_userns: bool
    can_size: bool
    confined = True
    problem = None

    async def listen(self, ports: Sequence[int]) -> Namespaces:
        # No --dev here: for it bubblewrap nests a second user namespace, which wouldn't own the network.
        options = [*_IDENTITY, "--unshare-net", "--die-with-parent", "--ro-bind", "/", "/"]
        argv = [self.bwrap, *options, sys.executable, "-I", "-S", "-c", _HOLDER, *map(str, ports)]
        ours, theirs = socket.socketpair()
        with ours, theirs, theirs.makefile("rb") as channel:
            holder = Program(argv, _python_env(), stdin=channel)
            return await _namespaces_of(holder, "The sandbox didn't start", ("ns/user", "ns/net"), ours)

    async def overlay(
        self, layers: Mapping[Path, Path], scratch: Path, network: Network | None
    ) -> Namespaces:
        assert isinstance(network, Namespaces)
        argv = [sys.executable, "-I", "-S", "-c", _MOUNTER, network.paths["ns/user"]]
        for upper, lower in layers.items():
            argv += [str(upper), str(lower), await asyncio.to_thread(tempfile.mkdtemp, dir=scratch)]
        names = ("ns/user", "ns/mnt", "root")
        return await _namespaces_of(Program(argv, _python_env()), "Can't mount the environment", names)

    def confine(
        self,
        program: Program,
        mounts: Sequence[Mount],
        network: Network | None,
        overlays: Overlays | None = None,
        limiter: Sequence[str] = (),
    ) -> Program:
        joined: dict[str, str] = {}
        for each in filter(None, (network, overlays)):
            assert isinstance(each, Namespaces)
            joined |= {_JOINS[name]: path for name, path in each.paths.items() if name in _JOINS}
        options = [f"{option}={path}" for option, path in joined.items()]
        join = [self.nsenter, *options, "--preserve-credentials"] if joined else []
        # Without the join, --share-net would be the host's network.
        share = ["--share-net"] if "--net" in joined else []
        env = {name: value for name, value in program.env.items() if name not in program.secrets}
        # No --new-session: the caller starts one, and so can kill the namespace's init by its group.
        argv = [
            # After the join, a limit on processes counts only those on this network.
            *(*join, *limiter, self.bwrap, "--unshare-all", *share, *_IDENTITY, "--die-with-parent"),
            *(["--disable-userns"] if self.can_disable_userns else []),
            *("--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"),
            # Kernel settings go by user id alone, and a service that runs as root lends its own.
            *("--ro-bind-try", "/proc/sys", "/proc/sys"),
            *(["--size", str(SHARED_MEMORY)] if self.can_size else []),
            *("--tmpfs", "/dev/shm", *(word for mount in mounts for word in _words(mount))),
            *("--remount-ro", "/dev", "--remount-ro", "/"),
            *(word for name, value in env.items() for word in ("--setenv", name, value)),
            *("--chdir", str(program.cwd), "--", *program.argv),
        ]
        # Bubblewrap's own environment stays empty, since /proc/1/environ shows it.
        return replace(program, argv=argv, env={}, cwd=Path("/"))


async def _namespaces_of(
    holder: Program, failure: str, names: Sequence[str], channel: socket.socket | None = None
) -> Namespaces:
    """The program prints its process id once they are ready."""
    with ExitStack() as unless_returned:
        try:
            async with started(holder, Bounds(START_SECONDS)) as process:
                await within(START_SECONDS, process.spoke)
                namespaces = Namespaces(int(process.stdout), names, channel)
                unless_returned.callback(namespaces.close)
        except OSError as error:
            raise WorkspaceError(f"{failure}: {error.strerror}.") from None
        except ValueError:
            raise WorkspaceError(f"{failure}: {process.complaint}.") from None
        unless_returned.pop_all()
    return namespaces


def _python_env() -> dict[str, str]:
    return {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}


def _words(mount: Mount) -> list[str]:
    source = [] if mount.access in (MountAccess.EMPTY, MountAccess.SEAL) else [str(mount.source)]
    return [_OPTIONS[mount.access], *source, str(mount.target)]
