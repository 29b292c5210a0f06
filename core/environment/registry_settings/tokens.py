"""Some registries take their token as a part of the URL's path. This tells such a part from a name."""

import re
from functools import cache

import structlog

STAND_IN = "token-left-out"
SHORTEST_TOKEN = 12
LONGEST_WORD = 23
MOST_JOINTS = 5
# npm prints the stars in place of what it takes for a token.
_CERTAIN = re.compile(r"[0-9a-f]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-|\*\*\*", re.IGNORECASE)
_TIME = re.compile(r"\d{8}T\d{4,6}Z?")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")

logger = structlog.get_logger()


def without_tokens(address: str) -> str:
    """The registry stays, since with none a manager would ask a public one."""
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
