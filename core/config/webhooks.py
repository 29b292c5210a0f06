"""The [[webhooks]] tables."""

import hashlib
from typing import Annotated

from pydantic import AfterValidator, Field

from core.config.section import Section
from core.config.values import HttpUrl, Name, VariableName


class WebhookSettings(Section):
    url: HttpUrl
    """Where it is posted."""
    secret_env: VariableName
    """The variable that holds the secret that signs it."""
    projects: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    """The projects that it hears about. Without it, all."""

    @property
    def key(self) -> str:
        """Its name in the database. The URL itself may hold a secret."""
        return hashlib.sha256(self.url.encode()).hexdigest()[:32]


def _refuse_twins(webhooks: tuple[WebhookSettings, ...]) -> tuple[WebhookSettings, ...]:
    if len({each.url for each in webhooks}) < len(webhooks):
        raise ValueError("two of them have the same url; keep one")
    return webhooks


Webhooks = Annotated[tuple[WebhookSettings, ...], AfterValidator(_refuse_twins)]
