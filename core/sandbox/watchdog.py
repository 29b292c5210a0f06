"""One small process that kills the groups we started if the service dies, however it dies."""

import os
from contextlib import suppress

# Its input is a pipe that only the service holds. Each line is the whole list of groups.
_SCRIPT = (
    'while read -r line; do groups=$line; done; for group in $groups; do kill -s KILL -- "-$group"; done'
)


class _Watchdog:
    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._pipe: int | None = None

    def watch(self, group: int) -> None:
        self._groups.add(group)
        self._tell()

    def forget(self, group: int) -> None:
        self._groups.discard(group)
        self._tell()

    def _tell(self) -> None:
        line = f"{' '.join(map(str, self._groups))}\n".encode()
        if self._pipe is not None:
            # Someone may have killed it.
            with suppress(BrokenPipeError):
                os.write(self._pipe, line)
                return
            os.close(self._pipe)
        self._pipe = _spawn()
        os.write(self._pipe, line)


def _spawn() -> int:
    reading, writing = os.pipe()
    streams = [
        (os.POSIX_SPAWN_DUP2, reading, 0),
        *((os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)),
    ]
    try:
        os.posix_spawn("/bin/sh", ["sh", "-c", _SCRIPT], {}, file_actions=streams, setpgroup=0)
    finally:
        os.close(reading)
    return writing


WATCHDOG = _Watchdog()
