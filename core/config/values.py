"""The kinds of value that settings are made of, forgiving of how people type them."""

import re
from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, StringConstraints

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*([dhms])")


class Choice(StrEnum):
    """One of a few words, in any letter case."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        word = str(value).strip().lower()
        return next((member for member in cls if member == word), None)


def _parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = _DURATION.fullmatch(str(value).strip().lower())
    if not match or float(match[1]) == 0:
        raise ValueError(f"{value!r} is not a duration; write it like 90s, 15m, 12h or 7d")
    return timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2]])


def _check_slack_id(value: str) -> str:
    slack_id = value.strip().upper()
    if not re.fullmatch(r"[UWS][A-Z0-9_]+", slack_id):
        raise ValueError(
            f"{value!r} is not a Slack member or group id such as U0123 or S0456; "
            "a person's profile has 'Copy member ID'"
        )
    return slack_id


def _normalise_channel(value: str) -> str:
    channel = value.strip()
    if re.fullmatch(r"[CGD][A-Z0-9_]+", channel) or re.fullmatch(r"[cgd]\d[a-z0-9]+", channel):
        return channel.upper()
    return "#" + channel.removeprefix("#").lower()


def _check_http_url(value: str) -> str:
    url = value.strip()
    if not re.match(r"https?://[^/\s]+", url, re.IGNORECASE):
        raise ValueError("must start with http:// or https://")
    return url


def _check_variable_name(value: str) -> str:
    # The value is left out of the error: people paste the secret itself here.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value.strip()):
        raise ValueError("must be the name of an environment variable, not its value")
    return value.strip()


def _check_name(value: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,63}", value.lower()):
        raise ValueError("a name has up to 64 letters, digits, dots, dashes and underscores")
    return value.lower()


Duration = Annotated[timedelta, BeforeValidator(_parse_duration)]
SlackId = Annotated[str, AfterValidator(_check_slack_id)]
Channel = Annotated[str, AfterValidator(_normalise_channel)]
HttpUrl = Annotated[str, AfterValidator(_check_http_url)]
VariableName = Annotated[str, AfterValidator(_check_variable_name)]
Name = Annotated[str, AfterValidator(_check_name)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
