"""A module for each provider, with a `build` function. Each imports its SDK, so it is loaded on demand."""

from importlib import import_module
from typing import cast

from httpx2 import AsyncClient
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from core.config.models import Effort, Provider
from core.models.endpoint import Endpoint

MODULES = {
    Provider.ANTHROPIC: "anthropic",
    Provider.OPENAI: "openai",
    Provider.OPENROUTER: "openrouter",
    Provider.DEEPSEEK: "deepseek",
    Provider.OLLAMA: "ollama",
    Provider.OPENAI_COMPATIBLE: "compatible",
}
# For providers whose own default is too small to write a file with.
USUAL_OUTPUT_TOKENS = 32_000
_THINKING = {
    Effort.MINIMAL: ModelSettings(thinking="minimal"),
    Effort.LOW: ModelSettings(thinking="low"),
    Effort.MEDIUM: ModelSettings(thinking="medium"),
    Effort.HIGH: ModelSettings(thinking="high"),
    Effort.XHIGH: ModelSettings(thinking="xhigh"),
    Effort.MAX: ModelSettings(thinking="max"),
}


def build_model(endpoint: Endpoint, http: AsyncClient) -> Model:
    model = import_module(f"{__name__}.{MODULES[endpoint.settings.provider]}").build(endpoint, http)
    # Retries are ours. As a setting of each request, this would have the SDK's client copied each time.
    model.client.max_retries = 0
    return cast(Model, model)


def thinking(endpoint: Endpoint) -> ModelSettings:
    return _THINKING[effort] if (effort := endpoint.settings.effort) else {}
