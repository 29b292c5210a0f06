"""A scripted model behind a real HTTP server, as strict about transcripts as the hosted ones."""

from tests.standins.model.requests import Message, ParsedRequest, SeenCall
from tests.standins.model.server import ScriptedModel
from tests.standins.model.steps import (
    Failing,
    Hold,
    HttpError,
    Tokens,
    call,
    calls,
    description,
    raw_call,
    say,
)

__all__ = [
    "Failing",
    "Hold",
    "HttpError",
    "Message",
    "ParsedRequest",
    "ScriptedModel",
    "SeenCall",
    "Tokens",
    "call",
    "calls",
    "description",
    "raw_call",
    "say",
]
