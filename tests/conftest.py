import os
import signal

import pytest
from hypothesis import settings

from storage.database import Database
from tests.e2e.forking import Forked
from tests.e2e.service import Service

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")

# Tests talk only to loopback, whatever the developer's shell says.
for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[name]

Service.fork = Forked
NOWHERE = "http://127.0.0.1:9/"
Service.offline = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": NOWHERE, "npm_config_registry": NOWHERE}
# A shell's background job ignores Ctrl-C, and would pass that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The slow files first, so that all workers finish together."""
    slow = ("table", "e2e", "chaos", "environment", "checks")
    items.sort(key=lambda item: (*slow, item.path.parent.name).index(item.path.parent.name))


@pytest.fixture
async def database(tmp_path):
    database = Database(f"sqlite:///{tmp_path / 'test.db'}")
    await database.migrate()
    yield database
    await database.close()
