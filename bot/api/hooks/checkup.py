"""What `doctor` asks about a hook."""

from bot.api.hooks.signatures import verifier_of
from core.config.loading import Config
from core.hooks.hook import Hook


async def check_hook(config: Config, name: str) -> str:
    hook = Hook.configured(name, config.settings)
    verifier_of(hook, config.secrets)
    return f"takes {hook.settings.signature} deliveries for {hook.project} at /hooks/{name}"
