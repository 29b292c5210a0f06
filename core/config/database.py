"""The `[database]` table."""

import re
from datetime import timedelta
from typing import Self
from urllib.parse import quote

from pydantic import Field, field_validator, model_validator

from core.config.secrets import Secrets
from core.config.section import Section
from core.config.values import Duration, VariableName

USUAL_PASSWORD = "PGPASSWORD"
SHORTEST_LEASE = timedelta(seconds=3)
SHORTEST_PAUSE_SECONDS = 2
_POSTGRES = re.compile(
    r"(?i:postgres(?:ql)?(?:\+psycopg)?)://(?:(?P<user>[^:/@\s]*)(?::(?P<password>[^@\s]*))?@)?"
    r"(?P<rest>(?:\[[\da-fA-F:.]+\]|[\w.-]*)(?::\d{1,5})?/[^/?@\s]+(?:\?[^@\s]*)?)"
)


class DatabaseSettings(Section):
    url: str | None = Field(None, repr=False)
    """SQLite by absolute path, `sqlite:////srv/smith.db`, or `postgresql://USER@HOST:PORT/NAME`. Default:
    SQLite in the data folder."""
    password_env: VariableName | None = None
    """The variable that holds PostgreSQL's password. Default: `PGPASSWORD`."""
    lease: Duration = timedelta(seconds=15)
    """How long a node may be silent before the others take over its work. At least `3s`."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        """No message repeats the URL, which may hold a password."""
        if not (url := (url or "").strip()) or url.startswith("sqlite:////"):
            return url or None
        if not _POSTGRES.fullmatch(url):
            raise ValueError(
                "must be like postgresql://smith@db:5432/smith, or SQLite by absolute path, like "
                "sqlite:////srv/smith.db; a password goes in the variable that password_env names"
            )
        if re.search("[?&]password=", url):
            raise ValueError("must not have password=; put it in the variable that password_env names")
        return url

    @field_validator("lease")
    @classmethod
    def _check_lease(cls, lease: timedelta) -> timedelta:
        if lease < SHORTEST_LEASE:
            raise ValueError(f"must be at least {SHORTEST_LEASE.seconds}s")
        return lease

    @model_validator(mode="after")
    def _require_server(self) -> Self:
        if self.password_env and not self.is_shared:
            raise ValueError("password_env is set, so url must name a PostgreSQL database")
        return self

    @property
    def is_shared(self) -> bool:
        return bool(_POSTGRES.fullmatch(self.url or ""))

    @property
    def written_password(self) -> str:
        """As it stands in the URL."""
        return (match["password"] or "") if (match := _POSTGRES.fullmatch(self.url or "")) else ""

    @property
    def pause_seconds(self) -> float:
        """How long a frozen node may hold up the others' writes, their heartbeats among them."""
        return max(self.lease.total_seconds() / 3, SHORTEST_PAUSE_SECONDS)

    def server_url(self, secrets: Secrets) -> str | None:
        """With its password. None for SQLite."""
        if not (match := _POSTGRES.fullmatch(self.url or "")):
            return None
        if self.password_env:
            password = quote(secrets.require(self.password_env, "database.password_env"), safe="")
        else:
            password = self.written_password or quote(secrets.get(USUAL_PASSWORD) or "", safe="")
        return f"postgresql://{match['user'] or ''}{password and f':{password}'}@{match['rest']}"
