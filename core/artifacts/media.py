"""How a stored file is named and typed for whoever fetches it."""

import re
from mimetypes import MimeTypes
from urllib.parse import quote

_OPAQUE = "application/octet-stream"
_SHOWN = ("text/plain", "text/html", "image/", "video/", "audio/", "application/pdf", "application/json")
_PICTURES = ("image/png", "image/jpeg", "image/gif")
# Python's own table, so that every host answers alike.
_TYPES = MimeTypes()
for _suffix in (".log", ".diff", ".patch", ".md"):
    _TYPES.add_type("text/plain", _suffix)
_TYPES.add_type("image/webp", ".webp")


def media_type(name: str) -> str:
    # The slash keeps a name such as "data:text/html,x" from being read as a URL.
    guessed, compression = _TYPES.guess_type(f"/{quote(name)}")
    if compression or not guessed:
        return _OPAQUE
    return f"{guessed}; charset=utf-8" if guessed.startswith("text/") else guessed


def is_picture(name: str) -> bool:
    return media_type(name) in _PICTURES


def disposition(name: str, *, sandboxed: bool) -> str:
    """What can hold a script is shown in the browser only where the response is `sandboxed`."""
    kind = media_type(name)
    is_shown = kind.startswith(_SHOWN) and (sandboxed or not kind.startswith(("text/html", "image/svg")))
    in_ascii = re.sub(r"[^\w .()+-]", "_", name, flags=re.ASCII)
    manner = "inline" if is_shown else "attachment"
    return f"{manner}; filename=\"{in_ascii}\"; filename*=UTF-8''{quote(name, safe='')}"


def size_in_words(size: int) -> str:
    for unit, factor in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= factor:
            return f"{size / factor:.1f}".removesuffix(".0") + f" {unit}"
    return "1 byte" if size == 1 else f"{size} bytes"
