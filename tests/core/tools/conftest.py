import pytest

from tests.core.workspace.bench import Agent, Bench, working_sandbox


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, working_sandbox())


@pytest.fixture
async def agent(bench):
    async with bench.open() as workspace:
        await workspace.ready()
        yield Agent(workspace)
