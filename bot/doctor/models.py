"""Asks each model for a word."""

from collections.abc import AsyncIterator

from bot.doctor.findings import Finding, finding_of
from bot.requirements import require_model
from core.config.loading import Config
from core.config.models import Transcription
from core.config.secrets import Secrets
from core.models.models import Models
from core.models.transcription import Transcriber


async def examine_models(config: Config) -> AsyncIterator[Finding]:
    require_model(config.settings)
    for name in config.settings.models:
        yield await finding_of(f"model {name}", _model(config, name))
    if config.settings.transcription:
        yield await finding_of("transcription", _transcription(config.settings.transcription, config.secrets))


async def _model(config: Config, name: str) -> str:
    settings = config.settings.models[name]
    models = Models({name: settings}, config.secrets)
    try:
        await models.probe(name)
    finally:
        await models.close()
    return f"{settings.model_name} answers"


async def _transcription(settings: Transcription, secrets: Secrets) -> str:
    Transcriber(settings, secrets)
    return f"{settings.name} is set up; only a voice clip can show that it answers"
