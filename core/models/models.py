"""The configured models, behind one call."""

from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from core.config.live import follow
from core.config.models import ModelSettings, Provider
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.models.availability import Availability
from core.models.capacity import Capacity
from core.models.client import ModelClient
from core.models.endpoint import ModelEndpoint
from core.models.errors import ModelError
from core.models.fallback import Fits, OnSwitch, Routing
from core.models.retries import OnRetry
from core.models.transcript import Reply, Request

# Tables that differ only in these ask the same model with the same keys, and so share its limits.
_OWN_SETTINGS = {
    *("context_tokens", "compact_at", "output_tokens", "effort", "price"),
    *("fallback", "cooldown", "vision", "summary_model"),
}
_CLOUDS = (Provider.VERTEX, Provider.BEDROCK, Provider.AZURE)


@dataclass(frozen=True)
class _Model:
    settings: ModelSettings
    endpoints: list[ModelEndpoint]
    client: ModelClient
    availability: Availability

    def is_reached_by(self, endpoints: list[ModelEndpoint]) -> bool:
        """A cloud's own credentials may lie in a file, which only a new client reads again."""
        first = endpoints[0]
        if first.signs_in and self.settings.provider in _CLOUDS:
            return False
        return self.endpoints == endpoints and self.endpoints[0].headers == first.headers


class Models:
    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        self._configured: Mapping[str, _Model] = {}
        self._models: Mapping[str, _Model] = {}
        """With those that the last reload removed: a step under way may have chosen one."""
        self._calls: Counter[ModelClient] = Counter()
        follow(settings, secrets, self._build, self._use)

    def _build(self, settings: Settings, secrets: Secrets) -> dict[str, _Model]:
        """One that is unchanged keeps its connections, its cool-down and what it has learnt of its server."""
        models: dict[str, _Model] = {}
        shared: dict[str, Availability] = {}
        for name, own in settings.models.items():
            endpoints, known = ModelEndpoint.resolve(name, own, secrets), self._models.get(name)
            if known and known.is_reached_by(endpoints):
                client, availability = known.client, known.availability
            else:
                client, availability = ModelClient(endpoints, secrets), Availability(endpoints[0].maker)
            identity = own.model_dump_json(exclude=_OWN_SETTINGS)
            models[name] = _Model(own, endpoints, client, shared.setdefault(identity, availability))
        return models

    def _use(self, models: Mapping[str, _Model]) -> None:
        self._configured, self._models = models, {**self._configured, **models}

    async def complete(
        self,
        name: str,
        request: Request,
        on_retry: OnRetry | None = None,
        on_switch: OnSwitch | None = None,
        fits: Fits | None = None,
        *,
        patient: bool = True,
        waiting_since: float | None = None,
    ) -> Reply:
        """One whole reply, or a `ModelError`: an `Outage` if it is worth asking again later.

        `on_retry` is told the reason before each wait, and `on_switch` when another model takes over.
        `fits` says whether such a model has room for the request.
        A caller that can do without the reply is not `patient`, and gets only a few quick attempts.
        One that asks again after an `Outage` says since when it has been waiting.
        """
        async with self._calling(name) as models:
            return await Routing(
                {each: model.settings for each, model in models.items()},
                {each: model.client for each, model in models.items()},
                {each: model.availability for each, model in models.items()},
                name,
                request,
                on_retry,
                on_switch,
                fits,
                patient,
                waiting_since,
            ).reply()

    def capacity(self, name: str) -> Capacity:
        """The model's window and price, as far as they are known now."""
        return self._client(name).gauge.capacity

    async def measure(self, name: str) -> Capacity:
        """For a model that is about to be used: its server is asked first, if that is due."""
        async with self._calling(name) as models:
            await models[name].client.gauge.refresh()
        return models[name].client.gauge.capacity

    async def close(self) -> None:
        for client in {*self._calls, *(model.client for model in self._models.values())}:
            await client.close()

    @asynccontextmanager
    async def _calling(self, name: str) -> AsyncIterator[Mapping[str, _Model]]:
        """A client that a reload has replaced is closed only when no call can still turn to it."""
        self._client(name)
        clients = [model.client for model in self._models.values()]
        self._calls.update(clients)
        try:
            yield self._models
        finally:
            self._calls.subtract(clients)
            current = {model.client for model in self._models.values()}
            retired = [client for client, calls in self._calls.items() if not calls and client not in current]
            for client in retired:
                del self._calls[client]
            for client in retired:
                await client.close()

    def _client(self, name: str) -> ModelClient:
        if name not in self._models:
            raise ModelError(f"There is no [models.{name}]. Choose one of: {', '.join(self._configured)}.")
        return self._models[name].client
