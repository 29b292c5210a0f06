"""One model call: builds the request from the log and records the reply."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from core.agent.confiding import in_confidence
from core.agent.context import build_turns
from core.agent.gateway import Gateway
from core.agent.journal import Journal
from core.agent.prompt import system_prompt
from core.config.secrets import Secrets
from core.models.models import Models
from core.models.transcript import IMAGE_TYPES, LARGEST_IMAGE, Image, Request
from core.sessions.events import Attachment, MessageReceived, Noticed, SessionPrepared
from core.sessions.governance import Governance
from core.workspace.workspace import Workspace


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
    _images: dict[str, Image | None] = field(default_factory=dict)

    async def ask_model(self) -> None:
        policy = await self.journal.read(self.governance.policy)
        session, history = self.journal.session, self.journal.history
        saw_seq = history.last_seq
        request = Request(
            system_prompt(session.project, self.prepared, policy, self.workspace.output_path),
            build_turns(history.entries, self.workspace.inputs_path, await self._attached_images()),
            self.gateway.offered(policy),
        )
        request = await self.gateway.pictures.load(request)
        model = self.governance.model(session)
        reply = await in_confidence(
            self.journal,
            request,
            lambda sent: self.models.complete(model, sent, self._report_retry, self._report_switch),
        )
        redacted = reply.model_copy(update={"text": self.secrets.redact(reply.text)})
        await self.journal.record_reply(redacted, saw_seq)

    async def _report_retry(self, reason: str) -> None:
        await self.journal.record(Noticed(text=reason, passing=True))

    async def _report_switch(self, line: str) -> None:
        await self.journal.record(Noticed(text=line))

    async def _attached_images(self) -> dict[str, Image]:
        for entry in self.journal.history.entries:
            for attached in entry.event.attachments if isinstance(entry.event, MessageReceived) else ():
                if attached.media_type in IMAGE_TYPES and attached.name not in self._images:
                    self._images[attached.name] = await asyncio.to_thread(self._load_image, attached)
        return {name: image for name, image in self._images.items() if image}

    def _load_image(self, attached: Attachment) -> Image | None:
        path = self.inputs_dir / attached.name
        usable = path.is_file() and path.stat().st_size <= LARGEST_IMAGE
        return Image(attached.media_type, path.read_bytes()) if usable else None
