"""One model call: builds a request that fits from the log, and records the reply."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from core.agent import window
from core.agent.compaction import Compactor
from core.agent.confiding import in_confidence
from core.agent.context import Context, to_turns
from core.agent.gateway import Gateway
from core.agent.journal import Journal
from core.agent.prompt import system_prompt
from core.agent.recap import Recapper
from core.agent.sources import summarise_sources
from core.agent.summaries import Summariser
from core.config.secrets import Secrets
from core.models.errors import ContextOverflow, SmallerWindow
from core.models.fallback import Fits
from core.models.models import Models
from core.models.transcript import IMAGE_TYPES, LARGEST_IMAGE, Image, Request
from core.sessions.events import Attachment, Noticed, SessionPrepared
from core.sessions.governance import Governance
from core.workspace.workspace import Workspace

MOST_OVERFLOWS = 6
AFTER_OVERFLOW = 0.6
"""The share of a refused conversation that is tried next."""
TOO_LONG = "The conversation is too long for the model, so I'm shortening it."
NEVER_FITS = (
    "The model refuses even a shortened conversation as too long. The prompt and tools alone take about "
    "{tokens:,} tokens. Choose a model with a larger window (!model), or have its window enlarged."
)


@dataclass(frozen=True)
class Stepper:
    journal: Journal
    gateway: Gateway
    workspace: Workspace
    prepared: SessionPrepared
    inputs_dir: Path
    models: Models
    governance: Governance
    secrets: Secrets
    fetch_inputs: Callable[[], Awaitable[None]]
    _context: Context = field(default_factory=Context)
    _images: dict[str, Image | None] = field(default_factory=dict)
    _found_room: dict[str, int] = field(default_factory=dict)
    """By model, where it has turned out to have less than its settings say."""

    async def ask_model(self) -> None:
        policy = await self.journal.read(self.governance.policy)
        session = self.journal.session
        model, tools = self.governance.model(session), self.gateway.offered(policy)
        system = system_prompt(session.project, self.prepared, policy, self.workspace.output_path, tools)
        prompt, reader, refused = window.prompt_size(system, tools), model, None
        for _ in range(MOST_OVERFLOWS):
            await self._make_room(model, reader, prompt)
            passages, saw_seq = self._context.passages, self.journal.history.last_seq
            if refused is not None and window.size_of(passages) >= refused:
                break
            turns = to_turns(passages, self.workspace.inputs_path, await self._attached_images())
            fits = partial(self._fits, reader, prompt)
            try:
                return await self._ask(model, Request(system, turns, tools), saw_seq, fits)
            except SmallerWindow as smaller:
                reader = smaller.model
            except ContextOverflow as overflow:
                reader, refused = overflow.model, window.size_of(passages)
                self._found_room[reader] = max(int(refused * AFTER_OVERFLOW), window.LEAST_ROOM)
                await self._report_retry(TOO_LONG)
        raise ContextOverflow(NEVER_FITS.format(tokens=round(prompt // window.BYTES_PER_TOKEN, -2)))

    async def _ask(self, model: str, request: Request, saw_seq: int, fits: Fits) -> None:
        request = await self.gateway.pictures.load(request)
        reply = await in_confidence(
            self.journal,
            request,
            lambda sent: self.models.complete(model, sent, self._report_retry, self._report_switch, fits),
        )
        redacted = reply.model_copy(update={"text": self.secrets.redact(reply.text)})
        await self.journal.record_reply(redacted, saw_seq)

    async def summarise_sources(self) -> None:
        """For another agent, which gets a merged session's summaries without a step of ours."""
        settings, model = self.governance.settings, self.governance.model(self.journal.session)
        summariser = Summariser(self.models, settings, model, self.secrets)
        await summarise_sources(self.journal, summariser, self._room(model, 0))

    async def _make_room(self, model: str, reader: str, prompt: int) -> None:
        """`reader` will be sent the request: the session's model, or one that stands in for it."""
        history = self.journal.history
        summariser = Summariser(self.models, self.governance.settings, model, self.secrets)
        await summarise_sources(self.journal, summariser, self._room(reader, prompt))
        self._context.follow(history.entries)
        compactor = Compactor(self.journal, self._context, Recapper(summariser, history, self.workspace))
        await compactor.fit(self._room(reader, prompt))

    def _room(self, model: str, prompt: int) -> int:
        room = window.room_in(self.governance.settings.models[model], prompt, self._context.density(prompt))
        return min(room, self._found_room.get(model, room))

    def _fits(self, fitted_to: str, prompt: int, model: str) -> bool:
        return model == fitted_to or window.size_of(self._context.passages) <= self._room(model, prompt)

    async def _report_retry(self, reason: str) -> None:
        await self.journal.record(Noticed(text=reason, passing=True))

    async def _report_switch(self, line: str) -> None:
        # A request that is shortened and sent again takes the same way again.
        if (notice := Noticed(text=line)) not in self.journal.history.since_reply(Noticed):
            await self.journal.record(notice)

    async def _attached_images(self) -> dict[str, Image]:
        await self.fetch_inputs()
        attachments = {each.name: each for passage in self._context.passages for each in passage.attachments}
        for name in self._images.keys() - attachments.keys():
            del self._images[name]
        for name, attached in attachments.items():
            if attached.media_type in IMAGE_TYPES and name not in self._images:
                self._images[name] = await asyncio.to_thread(self._load_image, attached)
        return {name: image for name, image in self._images.items() if image}

    def _load_image(self, attached: Attachment) -> Image | None:
        path = self.inputs_dir / attached.name
        usable = path.is_file() and path.stat().st_size <= LARGEST_IMAGE
        return Image(attached.media_type, path.read_bytes()) if usable else None
