import pytest

from tests.core.workspace.bench import Agent


@pytest.fixture
async def agent(bench):
    async with bench.open() as workspace:
        await workspace.ready()
        yield Agent(workspace)
