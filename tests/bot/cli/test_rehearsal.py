"""How a restored copy finds the service that it is a copy of, from another machine."""

import asyncio
from functools import partial

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.cli.local import original as looking
from bot.cli.local.original import sign_of_life
from bot.cli.local.rehearsal import as_rehearsal
from bot.config import load
from core.backup.archive import OriginalService
from core.backup.roll_call import answer_roll_calls, call_the_roll
from storage.data_folder import own_data_folder
from storage.database import Database
from storage.files.folder import FolderBlobs
from storage.upkeep import restores
from storage.upkeep.restores import CopyRole
from tests.standins.slack import SlackStandin


@pytest.mark.parametrize(("answer", "is_alive"), [({"alive": True}, True), ({"proxy": "ok"}, False)])
async def test_only_the_services_own_answer_at_its_address_counts(folder, answer, is_alive):
    async def health(_):
        return web.json_response(answer)

    app = web.Application()
    app.router.add_get("/healthz", health)
    async with TestServer(app) as server:
        original = OriginalService(public_url=str(server.make_url("/")))
        assert bool(await sign_of_life(load(), original)) is is_alive
    assert await sign_of_life(load(), original) is None


async def test_slacks_count_of_sockets_holds_unless_something_speaks_against_it(folder, monkeypatch):
    async def bucket(*_):
        return FolderBlobs(folder / "bucket")

    monkeypatch.setattr(looking, "MOST_SECONDS_BETWEEN_COUNTS", 0)
    monkeypatch.setattr(looking, "call_the_roll", partial(call_the_roll, interval=0))
    async with SlackStandin() as slack, aiohttp.ClientSession() as http:
        monkeypatch.setenv("THREADSMITH_SLACK__API_URL", slack.api_url)
        monkeypatch.setenv("SLACK_BOT_TOKEN", slack.bot_token)
        monkeypatch.setenv("SLACK_APP_TOKEN", slack.app_token)
        assert await sign_of_life(load(), OriginalService()) is None

        headers = {"Authorization": f"Bearer {slack.app_token}"}
        opened = await http.post(f"{slack.api_url.rstrip('/')}/apps.connections.open", headers=headers)
        async with http.ws_connect((await opened.json())["url"]) as socket:
            await socket.receive()
            assert "another open socket" in await sign_of_life(load(), OriginalService())
            assert await sign_of_life(load(), OriginalService(is_stopped=True)) is None
            monkeypatch.setattr(looking, "_shared_bucket", bucket)
            assert await sign_of_life(load(), OriginalService()) is None


async def test_the_socket_with_which_another_node_asks_is_no_sign(folder, monkeypatch):
    counts = [True, False]

    async def has_others(_):
        return counts.pop(0)

    monkeypatch.setattr(looking, "MOST_SECONDS_BETWEEN_COUNTS", 0)
    monkeypatch.setattr(looking, "_has_other_sockets", has_others)
    assert await sign_of_life(load(), OriginalService()) is None


async def test_a_service_answers_through_the_bucket_and_an_old_answer_is_none(tmp_path):
    blobs = FolderBlobs(tmp_path)
    (tmp_path / "roll-call-answer").touch()
    assert not await call_the_roll(blobs, 0)

    answering = asyncio.create_task(answer_roll_calls(blobs, 0.01))
    assert await call_the_roll(blobs, 3)
    answering.cancel()
    await asyncio.wait([answering])
    assert list(tmp_path.iterdir()) == []


async def test_a_rehearsal_stays_one_until_it_is_told_to_take_over(folder, tmp_path):
    (folder / "threadsmith.toml").write_text('[server]\ndata_dir = "."')
    config, original = load(), OriginalService(data_dir=str(tmp_path / "live")).model_dump()
    database = Database(config.database_url)
    await database.migrate()
    await database.write(lambda tx: restores.mark_copy(tx, CopyRole.UNDECIDED, original))
    await database.close()

    with own_data_folder(tmp_path / "live"):
        assert await as_rehearsal(config)
    assert await as_rehearsal(config)
    assert not await as_rehearsal(config, take_over=True)
    assert not await as_rehearsal(config)
