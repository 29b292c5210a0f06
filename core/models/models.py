"""The configured models, behind one call."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING

from core.config.models import ModelSettings
from core.config.secrets import Secrets
from core.models.endpoint import Endpoint
from core.models.errors import ModelError
from core.models.fallback import Fits, OnSwitch, Outages, Routing
from core.models.retries import OnRetry
from core.models.transcript import Reply, Request

if TYPE_CHECKING:
    from core.models.client import Client


class Models:
    def __init__(self, settings: Mapping[str, ModelSettings], secrets: Secrets) -> None:
        self._settings = settings
        self._endpoints = {name: Endpoint.resolve(name, model, secrets) for name, model in settings.items()}
        self._outages = Outages()
        self._secrets = secrets
        self._loading: asyncio.Task[dict[str, Client]] | None = None

    async def load(self) -> None:
        """Import the providers in use, which takes seconds, without holding up the event loop."""
        await self._clients()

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
        await self._client(name)
        clients = await self._clients()
        return await Routing(
            self._settings, clients, self._outages, name, request, on_retry, on_switch, fits, patient
        ).reply()

    async def probe(self, name: str) -> None:
        """Raise a `ModelError` unless the model answers one tiny request with each of its keys."""
        await (await self._client(name)).probe()

    async def close(self) -> None:
        if not self._loading:
            return
        await asyncio.wait([self._loading])
        if not self._loading.exception():
            for client in self._loading.result().values():
                await client.close()

    async def _client(self, name: str) -> "Client":
        clients = await self._clients()
        if name not in clients:
            raise ModelError(f"There is no [models.{name}]. Choose one of: {', '.join(clients)}.")
        return clients[name]

    async def _clients(self) -> dict[str, "Client"]:
        self._loading = self._loading or asyncio.create_task(asyncio.to_thread(self._build_clients))
        # One caller's Stop must not cancel the loading that the others wait for.
        return await asyncio.shield(self._loading)

    def _build_clients(self) -> dict[str, "Client"]:
        from core.models.client import Client, warm_up

        warm_up()
        return {name: Client(endpoints, self._secrets) for name, endpoints in self._endpoints.items()}
