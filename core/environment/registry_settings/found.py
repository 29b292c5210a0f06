"""What one package manager's settings say about registries, and the ways to ask it."""

import asyncio
import os
import re
import shutil
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import structlog

from core.config.hosts import WEB_PORTS, Endpoint
from core.decoding import readable
from core.errors import WorkspaceError
from core.sandbox.processes import Bounds, Program, run

ANSWER_SECONDS = 30
LARGEST_ANSWER = 4_000_000
# A question must not make a version manager download the program that is asked.
_NO_DOWNLOADS = {
    "COREPACK_ENABLE_NETWORK": "0",
    "RUSTUP_AUTO_INSTALL": "0",
    "GOTOOLCHAIN": "local",
    "COMPOSER_DISABLE_NETWORK": "1",
}
# Help texts then keep a URL on one line.
_PLAIN_OUTPUT = {"COLUMNS": "1000", "NO_COLOR": "1"}
# Up to the last @ of the host's part, or of all if a password holds a slash that nobody escaped.
_USER = re.compile(r"[^/]*@|[^/:\[]*:(?!\d*(?:[/?#]|$)).*@")
_URL = re.compile(r"((?:[a-z]+\+)?(https?))://(\S+)", re.IGNORECASE)


STAND_IN = "token-left-out"
SHORTEST_TOKEN = 12
LONGEST_WORD = 23
MOST_JOINTS = 5
# npm prints the stars in place of what it takes for a token.
_CERTAIN = re.compile(r"[0-9a-f]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-|\*\*\*", re.IGNORECASE)
_TIME = re.compile(r"\d{8}T\d{4,6}Z?")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")

logger = structlog.get_logger()


@dataclass
class FoundRegistries:
    endpoints: list[Endpoint] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    home_files: dict[str, str] = field(default_factory=dict)

    def registry(self, location: object) -> str:
        """Notes a URL or a folder. Returns it without credentials, or "" if it is neither."""
        text = location.strip() if isinstance(location, str) else ""
        if not text.isprintable():
            return ""
        if url := _URL.fullmatch(text):
            user = _USER.match(url[3])
            address = re.split(r"[?#]", url[3][user.end() if user else 0 :])[0]
            with suppress(ValueError):
                self.endpoints.append(Endpoint.parse(address.partition("/")[0], WEB_PORTS[url[2].lower()]))
                return f"{url[1]}://{without_tokens(address)}"
        elif text.startswith(("file:/", "/", "~/")):
            text = str(Path.home()) + text[1:] if text.startswith("~") else text
            path = unquote(re.sub(r"^file:(//(localhost)?)?", "", text)) if text.startswith("file:") else text
            if path.startswith("/") and os.access(path, os.R_OK):
                self.folders.append(Path(os.path.normpath(path)))
                return text
        return ""

    def registries(self, locations: str) -> str:
        """The same for a list with spaces between."""
        return " ".join(filter(None, map(self.registry, locations.split())))

    def set(self, name: str, value: str) -> None:
        if value:
            self.env[name] = value


async def ask(program: str, *arguments: str, env: Mapping[str, str] | None = None) -> str:
    """What the program prints, or "" if it isn't installed or fails."""
    if not (path := await asyncio.to_thread(shutil.which, program)):
        return ""
    variables = {**(os.environ if env is None else env), **_NO_DOWNLOADS, **_PLAIN_OUTPUT}
    try:
        # In /, since managers read settings from the folders above theirs, and anyone can write to /tmp.
        question = Program([path, *arguments], variables, Path("/"))
        process = await run(question, Bounds(ANSWER_SECONDS, LARGEST_ANSWER))
    except WorkspaceError:
        return ""
    if process.stop:
        logger.warning("A package manager didn't name its registries", program=program, why=process.complaint)
    return readable(process.stdout) if process.ok else ""


def environ_without(*prefixes: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.upper().startswith(prefixes)}


def read_text(path: Path) -> str:
    """Nothing if the file is missing."""
    if not (os.access(path, os.R_OK) and path.is_file()):
        return ""
    with path.open("rb") as file:
        return file.read(LARGEST_ANSWER).decode("utf-8-sig", errors="replace")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError):
        logger.warning("Its registries are unknown until this file is valid TOML", file=str(path))
        return {}


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def without_tokens(address: str) -> str:
    """Some registries take their token as a part of the URL's path.

    The registry stays, since with none a manager would ask a public one.
    """
    scheme = found[0] if (found := re.match(r"\w+://", address)) else ""
    host, *parts = address.removeprefix(scheme).split("/")
    kept = [STAND_IN if _is_token(part) else part for part in parts]
    if kept != parts:
        _warn_once("/".join([host, *kept]))
    return scheme + "/".join([host, *kept])


def _is_token(part: str) -> bool:
    """Names are made of words and versions. Random text keeps changing between cases and digits."""
    words = re.findall(r"[A-Za-z0-9]+", _TIME.sub("", part))
    joints = sum(len(_SYLLABLE.findall(word)) - 1 for word in words)
    return bool(_CERTAIN.search(part)) or joints > MOST_JOINTS or any(map(_is_random, words))


def _is_random(word: str) -> bool:
    if len(word) < SHORTEST_TOKEN:
        return False
    is_code = word.isupper() and not word.isalpha()
    return is_code or len(word) > LONGEST_WORD or 3 * len(_SYLLABLE.findall(word)) > len(word)


@cache
def _warn_once(address: str) -> None:
    logger.warning(
        "A registry's URL seems to hold a token, which setup doesn't get. To install from it, put the whole "
        "URL in the manager's variable, such as PIP_INDEX_URL, and name that in `setup_secrets`",
        registry=address,
    )
