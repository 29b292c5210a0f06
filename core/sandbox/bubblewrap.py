"""The command lines that confine a program, and the network namespace that a run's commands share."""

import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from core.errors import WorkspaceError
from core.sandbox.processes import Bounds, Program, started, within
from core.sandbox.sandbox import USER_ID, Access, Mount, Network

START_SECONDS = 20
SHARED_MEMORY = 1 << 30
_IDENTITY = ("--unshare-user", "--uid", str(USER_ID), "--gid", str(USER_ID), "--cap-drop", "ALL")
_OPTIONS = {
    Access.READ: "--ro-bind-try",
    Access.WRITE: "--bind",
    Access.LINK: "--symlink",
    Access.EMPTY: "--tmpfs",
    Access.SEAL: "--remount-ro",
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


class Namespaces:
    """A namespace with nothing but a loopback of its own. It lasts until `close`."""

    def __init__(self, holder: int, channel: socket.socket) -> None:
        with ExitStack() as stack:
            self.listeners = [stack.enter_context(listener) for listener in _received(channel)]
            self._files = {
                kind: stack.enter_context(Path(f"/proc/{holder}/ns/{kind}").open("rb", buffering=0))
                for kind in ("user", "net")
            }
            self._held = stack.pop_all()

    def close(self) -> None:
        self._held.close()

    @property
    def options(self) -> list[str]:
        return [f"--{kind}=/proc/{os.getpid()}/fd/{file.fileno()}" for kind, file in self._files.items()]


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
        env = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
        ours, theirs = socket.socketpair()
        with ours, theirs, theirs.makefile("rb") as channel, ExitStack() as unless_returned:
            holder = Program(argv, env, stdin=channel)
            try:
                async with started(holder, Bounds(START_SECONDS)) as process:
                    await within(START_SECONDS, process.spoke)
                    network = Namespaces(int(process.stdout), ours)
                    unless_returned.callback(network.close)
            except OSError as error:
                raise WorkspaceError(f"The sandbox didn't start: {error.strerror}.") from None
            except ValueError:
                raise WorkspaceError(f"The sandbox didn't start: {process.complaint}.") from None
            unless_returned.pop_all()
        return network

    def confine(self, program: Program, mounts: Sequence[Mount], network: Network | None) -> Program:
        assert network is None or isinstance(network, Namespaces)
        # These two belong together: --share-net without the join is the host's network.
        join = [self.nsenter, *network.options, "--preserve-credentials"] if network else []
        share = ["--share-net"] if network else []
        env = {name: value for name, value in program.env.items() if name not in program.secrets}
        # No --new-session: the caller starts one, and so can kill the namespace's init by its group.
        argv = [
            *(*join, self.bwrap, "--unshare-all", *share, *_IDENTITY, "--die-with-parent"),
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


def _words(mount: Mount) -> list[str]:
    source = [] if mount.access in (Access.EMPTY, Access.SEAL) else [str(mount.source)]
    return [_OPTIONS[mount.access], *source, str(mount.target)]
