"""The key of a hook or webhook that is signed as Standard Webhooks."""

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from core.config.secrets import Secrets
from core.errors import ConfigError


def standard_key(secrets: Secrets, variable: str, purpose: str) -> Webhook:
    try:
        return Webhook(secrets.require(variable, purpose))
    except (ValueError, EmptyWebhookSecretError):
        raise ConfigError(
            f"{variable} is not base64, as {purpose} needs. Make one: echo whsec_$(openssl rand -base64 32)"
        ) from None
