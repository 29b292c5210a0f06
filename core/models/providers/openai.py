"""OpenAI's Responses API, with nothing stored on its side."""

from httpx2 import AsyncClient
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.settings import merge_model_settings

from core.models.endpoint import Endpoint
from core.models.providers import thinking


def build(endpoint: Endpoint, http: AsyncClient) -> Model:
    unstored = OpenAIResponsesModelSettings(openai_store=False, cache=True)
    return OpenAIResponsesModel(
        endpoint.settings.model_name,
        provider=OpenAIProvider(api_key=endpoint.key, base_url=endpoint.url, http_client=http),
        settings=merge_model_settings(thinking(endpoint), unstored),
    )
