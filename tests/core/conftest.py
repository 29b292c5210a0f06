import pytest

from core.sandbox.unconfined import Unconfined
from tests.core.workspace.bench import Bench, working_sandbox


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, working_sandbox())


@pytest.fixture
def unconfined(tmp_path):
    return Bench(tmp_path, Unconfined())


@pytest.fixture(params=["bench", "unconfined"])
def either(request):
    return request.getfixturevalue(request.param)
