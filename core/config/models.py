"""The [models.*] tables."""

from typing import Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from core.config.section import Section
from core.config.values import Choice, HttpUrl, Name, Text, VariableName


class Provider(Choice):
    ANTHROPIC = "anthropic"
    OPENAI = "openai"
    OPENROUTER = "openrouter"
    DEEPSEEK = "deepseek"
    OLLAMA = "ollama"
    OPENAI_COMPATIBLE = "openai-compatible"


class Effort(Choice):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


# In the order in which they are tried when the config names no model.
USUAL_KEYS = {
    Provider.ANTHROPIC: "ANTHROPIC_API_KEY",
    Provider.OPENAI: "OPENAI_API_KEY",
    Provider.OPENROUTER: "OPENROUTER_API_KEY",
    Provider.DEEPSEEK: "DEEPSEEK_API_KEY",
}
USUAL_MODELS = {
    Provider.ANTHROPIC: "claude-sonnet-5-5",
    Provider.OPENAI: "gpt-6.2-sol",
    Provider.OPENROUTER: "anthropic/claude-sonnet-5.5",
    Provider.DEEPSEEK: "deepseek-v4-pro",
}


class Price(Section):
    """US dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None


class ModelSettings(Section):
    provider: Provider = Provider.OPENAI_COMPATIBLE
    name: Text | None = None
    base_url: HttpUrl | None = None
    api_key_env: VariableName | None = None
    context_tokens: PositiveInt = 128_000
    output_tokens: PositiveInt | None = None
    effort: Effort | None = None
    price: Price | None = None
    summary_model: Name | None = None

    @model_validator(mode="after")
    def _require_what_has_no_default(self) -> Self:
        if self.provider is Provider.OPENAI_COMPATIBLE and not self.base_url:
            raise ValueError("set 'provider', or 'base_url' for an OpenAI-compatible server")
        if not self.name and self.provider not in USUAL_MODELS:
            raise ValueError("set 'name' to the model that this server should run")
        return self

    @property
    def model_name(self) -> str:
        return self.name or USUAL_MODELS[self.provider]

    @property
    def key_variable(self) -> str | None:
        return self.api_key_env or USUAL_KEYS.get(self.provider)
