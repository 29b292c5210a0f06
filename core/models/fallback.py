"""Chooses which model answers: the wanted one, the one that sees for it, or a fallback."""

import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass

from core.config.models import ModelSettings, fallbacks
from core.models.client import ModelClient
from core.models.errors import ContextOverflow, ModelError, SmallerWindow, Unavailable
from core.models.filters import has_fresh_images
from core.models.retries import OnRetry, with_retries
from core.models.transcript import Reply, Request

OnSwitch = Callable[[str], Awaitable[None]]
Fits = Callable[[str], bool]


@dataclass(frozen=True)
class _Outage:
    cause: str
    until: float


class Outages:
    """The models that are cooling down. Forgetting one costs only a few attempts, so it is not stored."""

    def __init__(self) -> None:
        self._outages: dict[str, _Outage] = {}

    def begin(self, name: str, cause: str, seconds: float) -> None:
        self._outages[name] = _Outage(cause, time.monotonic() + seconds)

    def end(self, name: str) -> None:
        self._outages.pop(name, None)

    def cause(self, name: str) -> str | None:
        outage = self._outages.get(name)
        return outage.cause if outage and time.monotonic() < outage.until else None


@dataclass(frozen=True)
class Routing:
    """One request's way to a reply."""

    settings: Mapping[str, ModelSettings]
    clients: Mapping[str, ModelClient]
    outages: Outages
    wanted: str
    request: Request
    on_retry: OnRetry | None
    on_switch: OnSwitch | None
    fits: Fits | None
    patient: bool

    async def reply(self) -> Reply:
        failures: dict[str, Unavailable] = {}
        for name, patient in self._candidates():
            # Not left to its server: some drop the start of a long request without a word.
            if name != self.wanted and self.fits and not self.fits(name):
                raise SmallerWindow(name)
            try:
                return await self._ask(name, patient, failures)
            except ContextOverflow as overflow:
                overflow.model = name
                raise
            except Unavailable as failure:
                failures[name] = failure
                self.outages.begin(name, failure.cause, self.settings[name].cooldown.total_seconds())
                if name == self.wanted and not self.settings[name].fallback:
                    raise
        each = (f"[models.{name}]: {failure}" for name, failure in failures.items())
        raise ModelError(" ".join(["No model could answer.", *each]))

    def _candidates(self) -> Iterator[tuple[str, bool]]:
        """Those that are cooling down come last. Only the last of the others is worth a long wait."""
        chain = self._chain()
        ready = [name for name in chain if not self.outages.cause(name)] or chain
        yield from ((name, self.patient and name == ready[-1]) for name in ready)
        yield from ((name, False) for name in chain if name not in ready)

    def _chain(self) -> list[str]:
        own = fallbacks(self.settings, self.wanted)
        seeing = (list(fallbacks(self.settings, self._eyes(name))) or [name] for name in own)
        return list(dict.fromkeys(name for names in seeing for name in names))

    def _eyes(self, name: str) -> str | None:
        return self.settings[name].vision if has_fresh_images(self.request) else None

    async def _ask(self, name: str, patient: bool, failures: Mapping[str, Unavailable]) -> Reply:
        before = self._stand_in_before()
        if name not in (self.wanted, before):
            await self._tell(self._why(name, failures))
        reply = await with_retries(
            lambda: self.clients[name].ask(self.request), self.on_retry, patient=patient
        )
        self.outages.end(name)
        if (
            name == self.wanted
            and before
            and before in fallbacks(self.settings, self.settings[name].fallback)
        ):
            await self._tell(f"{self._named(name)} answers again, so I'm back on it.")
        return reply if name == self.wanted else reply.model_copy(update={"stand_in": name})

    def _stand_in_before(self) -> str | None:
        """The thread has been told of that one already."""
        replies = (turn for turn in reversed(self.request.turns) if isinstance(turn, Reply))
        return next((reply.stand_in for reply in replies), None)

    def _why(self, name: str, failures: Mapping[str, Unavailable]) -> str:
        eyes = self._eyes(self.wanted)
        if name == eyes:
            return f"{self._named(self.wanted)} can't see images, so {self._named(name)} takes over for now."
        first = eyes or self.wanted
        cause = failures[first].cause if first in failures else self.outages.cause(first)
        return f"{cause or f'{self._named(first)} is unavailable'}. I'm going on with {self._named(name)}."

    def _named(self, name: str) -> str:
        return f"the model {name} ({self.settings[name].model_name})"

    async def _tell(self, line: str) -> None:
        if self.on_switch:
            await self.on_switch(line[0].upper() + line[1:])
