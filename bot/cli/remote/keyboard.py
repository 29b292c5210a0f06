"""The person at the terminal, who is still there when standard input is a pipe."""

import asyncio
import os
import select
import sys
import termios
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from bot.cli.remote import screen

# macOS can't register /dev/tty with the event loop, and a thread that reads it couldn't be cancelled.
POLL_SECONDS = 0.03
LONGEST_TYPED_LINE = 65_536


@dataclass(frozen=True)
class Keyboard:
    descriptor: int

    async def line(self, prompt: str) -> str:
        """Raises EOFError on Ctrl-D."""
        # What was typed before the prompt showed is no answer to it.
        termios.tcflush(self.descriptor, termios.TCIFLUSH)
        screen.tell(f"{prompt}: ", end="")
        typed = b""
        try:
            while not select.select([self.descriptor], [], [], 0)[0]:
                await asyncio.sleep(POLL_SECONDS)
            if not (typed := os.read(self.descriptor, LONGEST_TYPED_LINE)):
                raise EOFError
        finally:
            if not typed.endswith(b"\n"):
                # Half a line would otherwise go to the shell.
                termios.tcflush(self.descriptor, termios.TCIFLUSH)
                screen.tell("")
        return typed.decode(errors="replace").strip()


@contextmanager
def open_keyboard() -> Iterator[Keyboard | None]:
    """None where nobody would see a prompt, or where reading would suspend a background job."""
    with ExitStack() as stack:
        keyboard = None
        with suppress(OSError):
            descriptor = os.open("/dev/tty", os.O_RDONLY)
            stack.callback(os.close, descriptor)
            if sys.stderr.isatty() and os.tcgetpgrp(descriptor) == os.getpgrp():
                keyboard = Keyboard(descriptor)
        yield keyboard
