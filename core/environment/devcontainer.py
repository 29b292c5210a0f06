"""Finds the image that a repository's devcontainer names, so that it can be offered as `image`."""

import json
import re
from contextlib import suppress

from core.environment.image_names import RegistryImage, parse_image_name
from core.environment.source import Source

LARGEST_FILE = 100_000
_USUAL = (".devcontainer/devcontainer.json", ".devcontainer.json")
_NAMED = re.compile(r"\.devcontainer/[^/]+/devcontainer\.json")
# With any of these, the container holds more than the image does.
_ADDITIONS = ("build", "dockerFile", "dockerComposeFile", "features")
# Unclosed ones match too, to the end, so that no text is searched twice.
_STRING = r'("(?:[^"\\]|\\.?)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])", re.DOTALL)


async def devcontainer_image(top: Source) -> str | None:
    usual = [path for path in _USUAL if path in top.paths]
    paths = usual[:1] or [path for path in top.paths if _NAMED.fullmatch(path)]
    return image_in(await top.read(paths[0])) if len(paths) == 1 else None


def image_in(text: str) -> str | None:
    """`text` is JSON with comments. None unless it names an image in a registry, and adds nothing to it."""
    if len(text) > LARGEST_FILE:
        return None
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda found: found[1] or " ", text)
    with suppress(ValueError, RecursionError):
        match json.loads(text):
            case {"image": str(image), **others} if not any(map(others.get, _ADDITIONS)):
                return image if isinstance(parse_image_name(image), RegistryImage) else None
    return None
