"""How the stand-in says no."""

from typing import NamedTuple


class SlackError(Exception):
    """Becomes a reply with `ok: false`; `fields` are added to that reply."""

    def __init__(self, error, detail="", **fields):
        super().__init__(error, detail)
        self.error, self.detail, self.fields = error, detail, fields


class Rejection(NamedTuple):
    method: str
    error: str
    detail: str
