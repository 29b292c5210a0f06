"""Probes the sandbox under a unit's or a container's restrictions, where neither systemd nor Docker runs.

As root, in a mount namespace of its own: `python -m tests.deploy.restricted RESTRICTIONS_AS_JSON`.
"""

import asyncio
import concurrent.futures.thread  # noqa: F401  Later, the library may be out of reach.
import ctypes
import errno
import json
import os
import pwd
import shutil
import subprocess
import sys

from core.config.settings import SandboxChoice
from core.sandbox.probe import probe_sandbox

ALLOW, REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
EQUAL, MASKED_EQUAL = 4, 7
DROP_FROM_BOUNDING_SET, SET_DUMPABLE = 24, 4
NAMESPACES = {
    **{"mnt": 0x20000, "cgroup": 0x2000000, "uts": 0x4000000, "ipc": 0x8000000},
    **{"user": 0x10000000, "pid": 0x20000000, "net": 0x40000000},
}
libc, libseccomp = ctypes.CDLL(None), ctypes.CDLL("libseccomp.so.2")
libseccomp.seccomp_init.restype = ctypes.c_void_p


class Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("first", ctypes.c_uint64),
        ("second", ctypes.c_uint64),
    )


def load_filter(default, action, rules):
    """Loading one also sets no_new_privs."""
    context = ctypes.c_void_p(libseccomp.seccomp_init(ctypes.c_uint32(default)))
    for name, *comparisons in rules:
        if (number := libseccomp.seccomp_syscall_resolve_name(name.encode())) >= 0:
            array = (Comparison * len(comparisons))(*comparisons)
            added = libseccomp.seccomp_rule_add_array(
                context, ctypes.c_uint32(action), number, len(array), array
            )
            assert added == 0, name
    assert libseccomp.seccomp_load(context) == 0


def become_nobody():
    for capability in range(64):
        libc.prctl(DROP_FROM_BOUNDING_SET, capability, 0, 0, 0)
    nobody = pwd.getpwnam("nobody")
    os.setgroups([])
    os.setgid(nobody.pw_gid)
    os.setuid(nobody.pw_uid)
    libc.prctl(SET_DUMPABLE, 1, 0, 0, 0)


def restrict(mounts=(), allowed=(), refused=(), families=(), namespaces=NAMESPACES):
    for arguments in mounts:
        subprocess.run(["mount", "--no-mtab", *arguments], check=True)
    become_nobody()
    rules = [(name,) for name in refused]
    rules += [("socket", (0, EQUAL, each, 0)) for each in range(64) if families and each not in families]
    for flag in (flag for name, flag in NAMESPACES.items() if name not in namespaces):
        rules += [(call, (0, MASKED_EQUAL, flag, flag)) for call in ("clone", "unshare")]
    load_filter(ALLOW, REFUSE, rules)
    if allowed:
        load_filter(REFUSE, ALLOW, [(name,) for name in allowed])


if __name__ == "__main__":
    # The sandbox starts a Python, and this one may lie in root's home.
    sys.executable = shutil.which("python3", path="/usr/local/bin:/usr/bin") or sys.executable
    restrict(**json.loads(sys.argv[1]))
    print(asyncio.run(probe_sandbox(SandboxChoice.AUTO)).problem or "The sandbox works.")
