"""Text that is still being written, or was broken off. Its end may be the start of a secret."""

import string

from core.config.secrets import Secrets

_OPENS_A_TOKEN = string.ascii_letters + string.digits + "_+/=-"
_ONLY_WITHIN_A_TOKEN = ".%,:\\"


def settled(text: str, secrets: Secrets) -> str:
    """Redacted, and without any end that later text could turn into a secret, for redaction or for a mask."""
    return _without_open_word(secrets.redact_unfinished(text))


def _without_open_word(text: str) -> str:
    """No shape of a secret crosses whitespace, but a part of one looks like any other word."""
    word = text[len(text.rstrip(_OPENS_A_TOKEN + _ONLY_WITHIN_A_TOKEN)) :]
    # Progress ends like this, and so can only a password in a URL.
    if word.endswith(("...", "%")) and "://" not in word:
        return text
    return text.removesuffix(word.lstrip(_ONLY_WITHIN_A_TOKEN))
