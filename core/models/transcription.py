"""Turns speech into text, through an endpoint like OpenAI's /audio/transcriptions."""

import asyncio

import httpx2
from pydantic import BaseModel, ValidationError

from core.config.models import Transcription
from core.config.secrets import Secrets
from core.models.endpoint import read_key
from core.models.errors import ModelError
from core.models.storable import storable
from core.network.clients import http_client
from core.network.obstacles import obstacle_behind
from core.url_queries import below

TRANSCRIBE_SECONDS = 120
LARGEST_AUDIO = 25_000_000
LARGEST_ANSWER = 2_000_000


class _Answer(BaseModel):
    text: str


class Transcriber:
    def __init__(self, settings: Transcription, secrets: Secrets) -> None:
        self._settings = settings
        variable = settings.key_variable
        self._headers = (
            {"Authorization": f"Bearer {read_key(variable, '[transcription]', secrets)}"} if variable else {}
        )

    async def transcribe(self, name: str, media_type: str, audio: bytes) -> str:
        """Servers tell the format by the ending of `name`. A `ModelError` is the end of a sentence."""
        if len(audio) > LARGEST_AUDIO:
            raise ModelError(f"it is larger than the limit of {LARGEST_AUDIO // 1_000_000} MB")
        try:
            async with asyncio.timeout(TRANSCRIBE_SECONDS):
                answer = await self._post((name, audio, media_type))
            return storable(_Answer.model_validate_json(answer).text).strip()
        except (httpx2.HTTPError, TimeoutError) as error:
            why = f" ({obstacle.cause})" if (obstacle := obstacle_behind(error)) else ""
            raise ModelError(f"the server in [transcription] didn't answer{why}") from None
        except ValidationError:
            raise ModelError("the server in [transcription] sent no transcript") from None

    async def _post(self, file: tuple[str, bytes, str]) -> bytes:
        settings, answer = self._settings, b""
        fields = {"model": settings.name} | ({"language": settings.language} if settings.language else {})
        url = below(settings.url, "/audio/transcriptions")
        async with (
            http_client(headers=self._headers, timeout=None) as http,
            http.stream("POST", url, data=fields, files={"file": file}) as response,
        ):
            if not response.is_success:
                raise ModelError(f"the server in [transcription] answered HTTP {response.status_code}")
            async for chunk in response.aiter_bytes():
                if len(answer := answer + chunk) > LARGEST_ANSWER:
                    raise ModelError("its transcript is too long")
        return answer
