"""What is left of a fetch when the service stops."""

import asyncio

from tests.support import until


async def test_an_update_that_its_caller_has_left_ends_with_the_service(bench, monkeypatch):
    updates = []

    async def never():
        updates.append(asyncio.current_task())
        await asyncio.Event().wait()

    monkeypatch.setattr(bench.workspaces.mirror("shop").remote, "list_refs", never)
    fetching = asyncio.create_task(bench.workspaces.fetch("shop"))
    await until(lambda: updates)
    fetching.cancel()
    await asyncio.wait([fetching])
    await bench.workspaces.close()

    assert [each.cancelled() for each in updates] == [True]
