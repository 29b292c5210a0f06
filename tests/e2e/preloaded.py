"""The part of a start that all services share, done once in the process that they are forked from."""

import gc
import os
from importlib import import_module
from pathlib import Path

from core.sandbox.certificates import find_trust
from core.screen.masking import mask

# The service, and what it and its libraries import on first use.
MODULES = (
    "tests.e2e.forking",
    "apscheduler.triggers.interval",
    "bot.cli.local.service",
    "storage.cluster.job_queues",
    "storage.engine.postgres",
    "storage.files.bucket",
    "core.models.chat_completions",
    "genai_prices.data",
    "openai.resources.chat.completions.completions",
    "openai.resources.chat.completions.messages",
    "pydantic_ai.providers.openai_compatible",
)

for name in MODULES:
    import_module(name)
# Each service still looks for itself, but finds the system's certificates parsed.
find_trust({"PATH": os.environ["PATH"]}, Path.home())
# The first line of a log loads and compiles the patterns of secrets.
mask("Serving at=http://127.0.0.1")
# Or each service's collector would touch, and so copy, all of this memory.
gc.freeze()
