"""The part of a start that all services share, done once in the process that they are forked from."""

import os
from importlib import import_module
from pathlib import Path

from bot.tuning import importing

MODULES = (
    "tests.e2e.forking",
    "alembic.command",
    "apscheduler.schedulers.asyncio",
    "bot.app",
    "storage.cluster.job_queues",
    "core.models.chat_completions",
    "stamina",
)

with importing():
    from core.sandbox.certificates import find_trust

    for name in MODULES:
        import_module(name)
    # Each service still looks for itself, but finds the system's certificates parsed.
    find_trust({"PATH": os.environ["PATH"]}, Path.home())
