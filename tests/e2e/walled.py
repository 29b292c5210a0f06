"""Runs `threadsmith` in a network namespace of its own, which has loopback and one socket of the proxy's."""

import asyncio
import ctypes
import fcntl
import os
import socket
import struct
from functools import partial
from pathlib import Path

from tests.e2e.forking import Forked, _context, _run

NEW_USER, NEW_NETWORK = 0x10000000, 0x40000000
SET_FLAGS, UP = 0x8914, 0x1


def wall_in(world, proxy):
    async def has_socket():
        return world.slack.sockets

    world.service.fork = partial(_Walled, proxy, asyncio.get_running_loop())
    # Nothing gets in either.
    world.service.is_ready = has_socket


class _Walled(Forked):
    def __init__(self, proxy, loop, *command):
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._process = _context.Process(target=_run_walled, args=(theirs, proxy.port, command))
                self._process.start()
            self.pid = self._process.pid
            _, (listener,), _, _ = socket.recv_fds(ours, 1, 1)
        asyncio.run_coroutine_threadsafe(proxy.listen_on(socket.socket(fileno=listener)), loop).result()


def _run_walled(parent, port, command):
    user, group, libc = os.getuid(), os.getgid(), ctypes.CDLL(None, use_errno=True)
    if libc.unshare(NEW_USER | NEW_NETWORK):
        raise OSError(ctypes.get_errno(), "no network namespace can be made")
    for name, text in {
        "setgroups": "deny",
        "uid_map": f"{user} {user} 1",
        "gid_map": f"{group} {group} 1",
    }.items():
        Path("/proc/self", name).write_text(text)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    # A socket stays in the namespace in which it was made, whoever accepts on it.
    with parent, socket.create_server(("127.0.0.1", port)) as listener:
        socket.send_fds(parent, [b"."], [listener.fileno()])
    _run(*command)
