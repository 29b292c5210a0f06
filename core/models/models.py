"""The configured models, behind one call."""

from collections.abc import Mapping

from core.config.models import ModelSettings
from core.config.secrets import Secrets
from core.models.client import ModelClient
from core.models.endpoint import ModelEndpoint
from core.models.errors import ModelError
from core.models.fallback import Fits, OnSwitch, Outages, Routing
from core.models.retries import OnRetry
from core.models.transcript import Reply, Request


class Models:
    def __init__(self, settings: Mapping[str, ModelSettings], secrets: Secrets) -> None:
        self._settings = settings
        self._clients = {
            name: ModelClient(ModelEndpoint.resolve(name, model, secrets), secrets)
            for name, model in settings.items()
        }
        self._outages = Outages()

    async def complete(
        self,
        name: str,
        request: Request,
        on_retry: OnRetry | None = None,
        on_switch: OnSwitch | None = None,
        fits: Fits | None = None,
        *,
        patient: bool = True,
    ) -> Reply:
        """One whole reply, or a `ModelError`.

        `on_retry` is told the reason before each wait, and `on_switch` when another model takes over.
        `fits` says whether such a model has room for the request.
        A caller that can do without the reply is not `patient`, and gets only a few quick attempts.
        """
        self._client(name)
        return await Routing(
            self._settings, self._clients, self._outages, name, request, on_retry, on_switch, fits, patient
        ).reply()

    async def probe(self, name: str) -> None:
        """Raise a `ModelError` unless the model answers one tiny request with each of its keys."""
        await self._client(name).probe()

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    def _client(self, name: str) -> ModelClient:
        if name not in self._clients:
            raise ModelError(f"There is no [models.{name}]. Choose one of: {', '.join(self._clients)}.")
        return self._clients[name]
