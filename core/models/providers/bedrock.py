"""Amazon Bedrock's Converse API.

boto3 blocks, so the library calls it in threads. Credentials are found and renewed there too.
"""

import threading
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from anyio.to_thread import current_default_thread_limiter
from botocore import UNSIGNED
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest, AWSResponse
from botocore.client import BaseClient
from botocore.config import Config
from botocore.credentials import Credentials, ReadOnlyCredentials
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.exceptions import ConnectionError as Unreachable
from botocore.loaders import Loader, create_loader
from botocore.session import Session
from httpx2 import URL
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ModelMessage, ToolCallPart
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.bedrock import BedrockConverseModel, BedrockModelSettings
from pydantic_ai.providers.bedrock import BedrockProvider
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import RunContext, ToolDefinition

from core.errors import ConfigError
from core.models.endpoint import ModelEndpoint, aws_region
from core.models.providers.bedrock_waits import hanging_up, watch_waits
from core.models.providers.direct import USUAL_OUTPUT_TOKENS, thinking
from core.models.providers.refusals import SignInFailed
from core.network.clients import boto_proxies
from core.url_queries import with_query

# Each open stream holds a thread and a connection. By default the 41st would wait for another to end.
MOST_STREAMS = 1000
# Longer than our own limit on silence.
READ_SECONDS = 330
CONNECT_SECONDS = 5
# boto3 reads the environment by itself, but not `.env`.
_FILES = {"config_file": "AWS_CONFIG_FILE", "credentials_file": "AWS_SHARED_CREDENTIALS_FILE"}


def converse_model(endpoint: ModelEndpoint) -> Model:
    settings = BedrockModelSettings(cache=True)
    if deployment := endpoint.settings.deployment:
        settings["bedrock_inference_profile"] = deployment
    if limit := _usual_output_tokens(endpoint):
        settings["max_tokens"] = limit
    try:
        return _Converse(
            endpoint.settings.model_name,
            provider=BedrockProvider(bedrock_client=_client(endpoint)),
            settings=thinking(endpoint) | settings,
        )
    except (BotoCoreError, ValueError) as error:
        raise ConfigError(f"{endpoint.table}: {error}. Check base_url and the AWS_ variables.") from None
    except UserError:
        raise ConfigError(
            f"{endpoint.table}: Bedrock serves {endpoint.settings.model_name} only through its "
            'OpenAI-compatible address. Set provider = "openai", with that base_url and a Bedrock API key.'
        ) from None


def _usual_output_tokens(endpoint: ModelEndpoint) -> int | None:
    """Bedrock holds the whole limit against the minute's quota, and the library asks for the most."""
    profile: dict[str, Any] = {**(BedrockProvider.model_profile(endpoint.settings.model_name) or {})}
    # An older model's budget for reasoning must fit under the limit.
    has_budget = endpoint.settings.effort and not profile.get("bedrock_supports_adaptive_thinking")
    most = profile.get("anthropic_max_output_tokens")
    return min(most, USUAL_OUTPUT_TOKENS) if most and not has_budget else None


def _client(endpoint: ModelEndpoint) -> BaseClient:
    signer = _Signer(endpoint)
    config = Config(
        # A client that signs by itself would look for credentials now, on the event loop, and never again.
        signature_version=UNSIGNED,
        retries={"total_max_attempts": 1},
        connect_timeout=CONNECT_SECONDS,
        read_timeout=READ_SECONDS,
        max_pool_connections=MOST_STREAMS,
        tcp_keepalive=True,
        proxies=boto_proxies(endpoint.url),
    )
    client = _session(endpoint).create_client(
        "bedrock-runtime",
        # Its errors quote this, so a password is left out.
        endpoint_url=urlsplit(endpoint.url)._replace(netloc=endpoint.host).geturl().rstrip("/"),
        config=config,
    )
    client.meta.events.register_last("request-created.bedrock-runtime", signer.sign)
    client.meta.events.register("after-call.bedrock-runtime", signer.forget_if_refused)
    watch_waits(client)
    return client


def _session(endpoint: ModelEndpoint) -> Session:
    session = Session()
    session.register_component("data_loader", _descriptions())
    session.set_config_variable("region", aws_region(endpoint.name, endpoint.settings, endpoint.secrets))
    # In the mode "auto", making a client asks the machine's metadata service where it is.
    session.set_config_variable("defaults_mode", "standard")
    for setting, variable in _FILES.items():
        if path := endpoint.secrets.get(variable):
            session.set_config_variable(setting, path)
    return session


@cache
def _descriptions() -> Loader:
    """AWS's services and regions. Each session would read megabytes of them again."""
    return create_loader()


class _Signer:
    """Its methods run in the thread that sends the request."""

    def __init__(self, endpoint: ModelEndpoint) -> None:
        self._endpoint = endpoint
        self._region = aws_region(endpoint.name, endpoint.settings, endpoint.secrets)
        self._credentials: Credentials | None = None
        self._lock = threading.Lock()

    def sign(self, request: AWSRequest, **_: object) -> None:
        request.url = with_query(request.url or "", self._endpoint.query)
        headers = dict(self._endpoint.headers)
        if (url := URL(self._endpoint.url)).userinfo:
            login = b64encode(f"{url.username}:{url.password}".encode()).decode()
            headers = {"Authorization": f"Basic {login}", **headers}
        elif self._endpoint.key_variable:
            headers = {"Authorization": f"Bearer {self._endpoint.key}", **headers}
        elif self._endpoint.signs_in:
            SigV4Auth(self._current(), "bedrock", self._region).add_auth(request)
        # After signing, since a gateway takes its own headers out.
        for name, value in headers.items():
            del request.headers[name]
            request.headers[name] = value

    def forget_if_refused(self, http_response: AWSResponse, **_: object) -> None:
        """boto3 renews a role's credentials, but doesn't read a file again that a login has rewritten."""
        if http_response.status_code in (401, 403):
            self._credentials = None

    def _current(self) -> ReadOnlyCredentials:
        try:
            with self._lock:
                credentials = self._credentials = self._credentials or self._find()
            frozen = credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError, OSError, RuntimeError, ValueError) as error:
            self._credentials = None
            raise SignInFailed(str(error), passing=isinstance(error, Unreachable)) from None
        self._endpoint.secrets.add(self._endpoint.table, frozen.secret_key, frozen.token)
        return frozen

    def _find(self) -> Credentials:
        """A `profile` comes first, because the keys in the variables may be those of another S3 server."""
        variable, profile = self._endpoint.secrets.get, self._endpoint.settings.profile
        key_id, secret = variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")
        if key_id and secret and not profile:
            return Credentials(key_id, secret, variable("AWS_SESSION_TOKEN"))
        session = _session(self._endpoint)
        if profile := profile or variable("AWS_PROFILE"):
            session.set_config_variable("profile", profile)
        if found := session.get_credentials():
            return found
        raise NoCredentialsError


class _Converse(BedrockConverseModel):
    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        threads = current_default_thread_limiter()
        threads.total_tokens = max(threads.total_tokens, MOST_STREAMS)
        settings, parameters = (model_settings or {}).copy(), model_request_parameters
        # boto3 takes this only for the whole client.
        settings.pop("max_retries", None)
        # Converse refuses earlier calls in a request that declares no tools.
        if not parameters.function_tools and (tools := _tools_called_in(messages)):
            settings, parameters = (
                settings | {"tool_choice": "none"},
                replace(parameters, function_tools=tools),
            )
        with hanging_up():
            async with super().request_stream(messages, settings, parameters, run_context) as stream:
                yield stream


def _tools_called_in(messages: list[ModelMessage]) -> list[ToolDefinition]:
    names = {part.tool_name for each in messages for part in each.parts if isinstance(part, ToolCallPart)}
    return [ToolDefinition(name=name, description="Not available now.") for name in sorted(names)]
