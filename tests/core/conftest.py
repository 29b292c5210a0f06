import pytest

from core.environment import registries
from core.environment.registry_settings.found import FoundRegistries
from core.sandbox.unconfined import Unconfined
from tests.core.workspace.bench import Bench, working_sandbox
from tests.support import NOWHERE


@pytest.fixture(autouse=True)
def known_registries(monkeypatch):
    """In place of asking every package manager of the machine, which takes seconds for each install."""

    async def find():
        files = {".npmrc": f"registry={NOWHERE}\n", ".pip/pip.conf": f"[global]\nindex-url = {NOWHERE}\n"}
        return FoundRegistries(env={"PIP_INDEX_URL": NOWHERE}, home_files=files)

    monkeypatch.setattr(registries, "_FINDERS", [find])


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, working_sandbox())


@pytest.fixture
def unconfined(tmp_path):
    return Bench(tmp_path, Unconfined())


@pytest.fixture(params=["bench", "unconfined"])
def either(request):
    return request.getfixturevalue(request.param)
