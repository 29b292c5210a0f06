"""The [models.*] tables, and [transcription]."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Annotated, Self

from pydantic import BeforeValidator, NonNegativeFloat, PositiveInt, model_validator

from core.config.section import Section, closest
from core.config.values import Choice, Duration, HttpUrl, Name, Text, VariableName


class Provider(Choice):
    ANTHROPIC = "anthropic"
    OPENAI = "openai"
    OPENROUTER = "openrouter"
    DEEPSEEK = "deepseek"
    OLLAMA = "ollama"
    OPENAI_COMPATIBLE = "openai-compatible"


class Effort(Choice):
    MINIMAL = "minimal"
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    XHIGH = "xhigh"
    MAX = "max"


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
OPENAI_URL = "https://api.openai.com/v1"


def _as_list(names: object) -> object:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names or ()


class Price(Section):
    """US dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelSettings(Section):
    provider: Provider = Provider.OPENAI_COMPATIBLE
    name: Text | None = None
    base_url: HttpUrl | None = None
    api_key_env: Annotated[tuple[VariableName, ...], BeforeValidator(_as_list)] = ()
    context_tokens: PositiveInt = 128_000
    output_tokens: PositiveInt | None = None
    effort: Effort | None = None
    price: Price | None = None
    fallback: Name | None = None
    cooldown: Duration = timedelta(minutes=5)
    """How long the fallback answers before this model is tried again."""
    vision: Name | None = None
    """This model takes no images, and that one does."""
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
    def key_variables(self) -> tuple[str, ...]:
        usual = USUAL_KEYS.get(self.provider)
        return self.api_key_env or ((usual,) if usual else ())


class Transcription(Section):
    name: Text = "whisper-1"
    base_url: HttpUrl | None = None
    api_key_env: VariableName | None = None
    language: Text | None = None

    @property
    def url(self) -> str:
        return self.base_url or OPENAI_URL

    @property
    def key_variable(self) -> str | None:
        """OpenAI's key goes to no other server unasked."""
        return self.api_key_env or (None if self.base_url else USUAL_KEYS[Provider.OPENAI])


def fallbacks(models: Mapping[str, ModelSettings], name: str | None) -> Iterator[str]:
    """This model, its fallback, and so on, each once."""
    seen = set()
    while name and name in models and name not in seen:
        seen.add(name)
        yield name
        name = models[name].fallback


def check_references(models: Mapping[str, ModelSettings]) -> None:
    for name, model in models.items():
        others = {"fallback": model.fallback, "vision": model.vision, "summary_model": model.summary_model}
        for key, other in others.items():
            if other and other not in models:
                guess = closest(other, [each for each in models if each != name] or [name])
                advice = "add it" if guess == name else f"did you mean '{guess}'?"
                raise ValueError(f"models.{name}.{key}: there is no [models.{other}]; {advice}")
        if model.vision and models[model.vision].vision:
            raise ValueError(f"models.{name}.vision: {model.vision} can't see either; name a model that can")
        chain = list(fallbacks(models, name))
        if models[chain[-1]].fallback == name:
            circle = " → ".join([*chain, name])
            raise ValueError(f"models.{name}.fallback: {circle} goes in a circle; remove one fallback")
