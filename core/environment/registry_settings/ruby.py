"""The sources of RubyGems, and Bundler's mirrors."""

import asyncio
import json
import re

from core.environment.registry_settings.findings import Findings, ask
from core.environment.registry_settings.tokens import without_tokens


async def find() -> Findings:
    listed, settings = await asyncio.gather(
        ask("gem", "sources", "--list"), ask("bundle", "config", "list", "--parseable")
    )
    found = Findings()
    if sources := found.registries(listed).split():
        found.home_files[".gemrc"] = f":sources: {json.dumps(sources)}\n"
    lines = []
    for source, mirror in re.findall(r"^mirror\.([^=\s]+)=(\S+)$", settings, re.MULTILINE):
        if "@" not in source and (url := found.registry(mirror)):
            key = without_tokens(source).upper().replace(".", "__").replace("-", "___")
            lines.append(f"BUNDLE_MIRROR__{key}: {json.dumps(url)}\n")
    if lines:
        found.home_files[".bundle/config"] = "".join(["---\n", *lines])
    return found
