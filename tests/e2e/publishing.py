"""A world with one of the ways of keeping and handing out artifacts, and the steps of publishing in it."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
from yarl import URL

from core.artifacts.service import Artifacts
from core.config.secrets import Secrets
from core.config.settings import Settings
from storage.engine.inspection import inspecting
from tests.e2e.ports import free_port
from tests.e2e.world import World, open_world
from tests.minio import KEYS, Minio
from tests.standins.model import call
from tests.standins.slack.reading import nodes

PROJECT = {
    "approvers": ["UALICE", "UBOB"],
    "rules": [
        {"path": "guarded/**", "action": "deny"},
        {"tool": "publish", "path": "private/", "action": "deny"},
    ],
}


@dataclass
class Fetched:
    status: int
    headers: dict
    body: bytes
    filename: str | None


async def fetch(link, method="GET", **headers):
    async with (
        aiohttp.ClientSession() as http,
        http.request(method, URL(link, encoded=True), headers=headers) as response,
    ):
        disposition = response.content_disposition
        return Fetched(
            response.status, response.headers, await response.read(), disposition and disposition.filename
        )


def links(card):
    return [node["url"] for node in nodes(card.blocks) if node.get("type") == "link"]


@dataclass
class Shelf:
    world: World
    minio: Minio | None
    is_presigned: bool

    async def offer(self, command, path, **how):
        """Has the agent run the command and ask to publish. Returns the thread and the approval card."""
        root = await self.world.ask(call("bash", command=command), call("publish", path=path), "Over.", **how)
        return root, await self.world.card(root)

    async def publish(self, command, path, **how):
        root, approval = await self.offer(command, path, **how)
        await self.world.slack.click(approval, "Approve")
        await self.world.finished(root)
        return root, await self.world.slack.wait_for(root, button="Revoke")

    def published(self, root):
        return self.world.events(root, "artifact_changed")[0]["artifact_id"]

    def objects(self):
        """Whole or unfinished."""
        if self.minio:
            return {key.removeprefix("threadsmith/") for key in self.minio.keys() | self.minio.unfinished()}
        return {path.name for path in self.world.service.data.glob("blobs/*")}

    def age(self, artifact_id):
        self.world.query("update artifacts set expires_at = 1 where id = ?", artifact_id)

    @asynccontextmanager
    async def beside(self):
        """The artifacts as a second process sees them."""
        service = self.world.service
        settings = Settings.model_validate(service.config, context={"folder": service.folder})
        async with inspecting(settings.database_url) as database:
            yield await Artifacts.open(settings, Secrets(KEYS), database)

    async def sweep(self, dry_run=False):
        async with self.beside() as artifacts:
            return await artifacts.sweep(dry_run=dry_run)


@asynccontextmanager
async def open_shelf(folder, minio, *, public):
    port = free_port()
    async with open_world(
        folder,
        started=False,
        projects={"shop": PROJECT},
        server={"port": port, "public_url": f"http://127.0.0.1:{port}"} if public else {},
        artifacts={"max_size": "200MB"} | (minio.settings if minio else {}),
    ) as world:
        world.service.variables |= KEYS
        await world.start()
        yield Shelf(world, minio, is_presigned=bool(minio) and not public)
