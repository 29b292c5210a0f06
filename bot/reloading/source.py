"""Reads the config again, as the start did, and says what is wrong with it without giving a secret away."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bot.config import load
from core.config.files import LARGEST_FILE, read_env_file
from core.config.lines import line_at_fault
from core.config.loading import Config, find_file
from core.config.secrets import Secrets
from core.errors import ConfigError, ThreadsmithError
from core.screen.masking import mask
from storage.errors import StorageError

QUIET_SECONDS = 0.25
MOST_LOOKS = 20
LONGEST_PROBLEM = 1000


@dataclass(frozen=True)
class ConfigSource:
    named: Path | None
    """By `--config`."""
    flags: Mapping[str, object]
    file: Path | None
    """The one that the start read. Its links are followed anew each time: a mounted one is swapped so."""

    @property
    def _env_file(self) -> Path:
        return (self.named.resolve() if self.named else self.file or Path.cwd() / "none").with_name(".env")

    async def read(self) -> Config:
        """Half of a file can be valid, and lack a project's `users`. So it waits until nobody writes."""
        for _ in range(MOST_LOOKS):
            before = self._stamps()
            await asyncio.sleep(QUIET_SECONDS)
            if self._stamps() == before:
                config = await asyncio.to_thread(self._load)
                if self._stamps() == before:
                    return config
        raise ConfigError("The config or its .env is still being written. Reload when that is done.")

    def _load(self) -> Config:
        if not self.named and (found := find_file()) != self.file:
            cause = f"{self.file} is gone. Put it back" if self.file else f"{found} is new. Restart to use it"
            raise ConfigError(f"{cause}.")
        return load(self.named, self.flags)

    def _stamps(self) -> list[tuple[int, ...]]:
        stamps: list[tuple[int, ...]] = []
        for path in filter(None, (self.file, self._env_file)):
            with suppress(OSError):
                status = path.stat()
                stamps.append((status.st_ino, status.st_size, status.st_mtime_ns))
        return stamps

    def explain(self, error: Exception, known: list[str]) -> str:
        """`known` are secrets. A config that didn't load hasn't named its own, so all of `.env` counts."""
        is_ours = isinstance(error, ThreadsmithError | StorageError)
        problem = str(error) if is_ours else f"{type(error).__name__}: {error}"
        if self.file:
            with suppress(OSError, ValueError), self.file.open(encoding="utf-8-sig") as file:
                problem = self._with_line(problem, self.file, file.read(LARGEST_FILE))
        with suppress(ConfigError):
            known = [*known, *read_env_file(self._env_file).values()]
        return mask(Secrets({}, values=known).redact(problem))[:LONGEST_PROBLEM]

    def _with_line(self, problem: str, file: Path, text: str) -> str:
        rest = problem.removeprefix(f"{file.resolve()}: ").removeprefix(f"{file}: ")
        # A syntax error has its line already, and a variable that sets a key has none in this file.
        is_placed = rest.startswith(("/", "THREADSMITH_", "The command line"))
        line = None if is_placed else line_at_fault(text, rest)
        return f"{file}, line {line}: {rest}" if line else problem
