"""One receiver of outbound webhooks."""

from dataclasses import dataclass
from typing import Self

from standardwebhooks.webhooks import Webhook
from yarl import URL

from bot.api.signing import standard_key
from core.config.hooks import WebhookSettings
from core.config.loading import Config
from core.config.secrets import Secrets


@dataclass(frozen=True)
class Endpoint:
    settings: WebhookSettings
    name: str
    """Without the URL's path, which may be a secret."""
    signer: Webhook

    @classmethod
    def configured(cls, settings: WebhookSettings, secrets: Secrets) -> Self:
        name = str(URL(settings.url).origin())
        return cls(settings, name, standard_key(secrets, settings.secret_env, f"the webhook to {name}"))


async def check_webhook(config: Config, settings: WebhookSettings) -> str:
    return f"signs for {Endpoint.configured(settings, config.secrets).name}; nothing was sent"
