"""A configured hook, and what it makes of a payload."""

import hashlib
from dataclasses import dataclass
from typing import Self

from core.config.forge import Forge, ForgeKind
from core.config.hooks import HookSettings
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.forges.address import locate
from core.hooks.authors import SIGNATURES, authors_in
from core.hooks.github import Feedback, feedback_in
from core.hooks.templates import HookTemplate, Prompt, Variables
from core.policy.actors import Actor, ActorKind
from core.policy.identities import hook_id
from core.sessions.events import MessageReceived
from storage.automation.hooks import HookOutcome


@dataclass(frozen=True)
class AcceptedDelivery:
    """A delivery that got past the filter."""

    prompt: Prompt
    group: str | None
    feedback: Feedback | None
    authors: tuple[str, ...]


@dataclass(frozen=True)
class HookResult:
    outcome: HookOutcome
    detail: str = ""
    session_id: str | None = None
    run_id: str | None = None
    topic: str | None = None
    position: int = 1


@dataclass(frozen=True)
class Hook:
    name: str
    settings: HookSettings
    project: str
    prompt: HookTemplate
    when: HookTemplate | None
    group_by: HookTemplate | None
    repository: str | None
    """Such as acme/shop, if it continues pull requests."""
    signed_by: ForgeKind | None
    """The project's forge, if deliveries are signed as it signs them."""

    @classmethod
    def configured(cls, name: str, settings: Settings) -> Self:
        own, place = settings.hooks[name], f"hooks.{name}"
        project_name = own.project or next(iter(settings.projects))
        project = settings.projects[project_name]
        forge = project.forge or Forge()
        return cls(
            name,
            own,
            project_name,
            HookTemplate.of_text(f"{place}.prompt", own.prompt),
            HookTemplate.of_condition(f"{place}.when", own.when) if own.when else None,
            HookTemplate.of_value(f"{place}.group_by", own.group_by) if own.group_by else None,
            locate(project_name, project.repo, forge).repo if own.continues else None,
            forge.kind if own.signature is SIGNATURES[forge.kind] else None,
        )

    @property
    def actor(self) -> Actor:
        return Actor(id=hook_id(self.name), name=f"the {self.name} hook", standing=ActorKind.AUTOMATION)

    def message(self, wanted: AcceptedDelivery) -> MessageReceived:
        actor, prompt = self.actor.model_copy(update={"authors": wanted.authors}), wanted.prompt
        return MessageReceived(actor=actor, text=prompt.text, quotations=prompt.quotations)

    def read(self, payload: object, event: str, secrets: Secrets) -> AcceptedDelivery | HookResult:
        """Blocks, for a bounded time."""
        variables = {"payload": payload, "event": event}
        feedback = feedback_in(payload, self.repository) if self.repository else None
        if isinstance(feedback, str):
            return HookResult(HookOutcome.IGNORED, feedback)
        if self.when and not self.when.text(variables):
            return HookResult(HookOutcome.IGNORED, "The hook's `when` is false for it.")
        return AcceptedDelivery(
            self.prompt.prompt(variables, f"a delivery to the {self.name} hook", secrets),
            self._group(variables),
            feedback,
            authors_in(payload, self.signed_by) if self.signed_by else (),
        )

    def _group(self, variables: Variables) -> str | None:
        if not self.group_by:
            return self.name if self.settings.has_own_cooldown else None
        # Deliveries that lack what `group_by` names have nothing in common.
        value = self.group_by.text(variables).strip()
        return hashlib.sha256(value.encode()).hexdigest() if value else None
