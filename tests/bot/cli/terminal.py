"""The real command on a pseudo-terminal, as a person meets it."""

import asyncio
import os
import pty
import sys
from contextlib import asynccontextmanager, suppress

from tests.e2e.service import INSTALLED
from tests.support import until

# Hidden input and Ctrl-C need the terminal to be the controlling one, which only the child can arrange.
LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, keyboard, process):
        self._keyboard, self.process = keyboard, process
        self._shown, self._read_to = b"", 0

    @property
    def screen(self):
        with suppress(OSError):
            while more := os.read(self._keyboard, 65536):
                self._shown += more
        return self._shown.decode(errors="replace")

    async def sees(self, text):
        await until(lambda: text in self.screen[self._read_to :], f"{text!r} on the terminal", timeout=60)
        self._read_to = self.screen.index(text, self._read_to) + len(text)

    async def answer(self, question, keys):
        await self.sees(question)
        await self.sees(": ")
        self.type(f"{keys}\n")

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    async def exit_code(self):
        await until(lambda: self.screen and self.process.returncode is not None, "the command to end")
        return self.process.returncode


@asynccontextmanager
async def terminal(*arguments, command=INSTALLED, env=None):
    keyboard, device = pty.openpty()
    os.set_blocking(keyboard, False)
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", LOGIN, *command, *arguments, stdin=device, env=env
    )
    opened = Terminal(keyboard, process)
    try:
        yield opened
    finally:
        if process.returncode is None:
            process.kill()
        print(opened.screen)
        os.close(device)
        os.close(keyboard)
        await process.wait()
