import pytest

from core.workspace.sandbox import Sandbox
from tests.core.workspace.bench import Bench, working_sandbox


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, working_sandbox())


@pytest.fixture
def unconfined(tmp_path):
    return Bench(tmp_path, Sandbox())


@pytest.fixture(params=["bench", "unconfined"])
def either(request):
    return request.getfixturevalue(request.param)
