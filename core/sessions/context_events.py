"""Facts about what the model is shown. Stored: add fields with defaults, and rename nothing."""

from typing import Literal

from pydantic import BaseModel


class Shortened(BaseModel, frozen=True):
    """From here on, the model is shown these passages with other text."""

    kind: Literal["shortened"] = "shortened"
    texts: dict[str, str]
    """By the passages' keys."""
    masked: bool
    """Old output was taken out, rather than new input cut to fit."""


class Compacted(BaseModel, frozen=True):
    """From here on, the model is shown a recap in place of these passages."""

    kind: Literal["compacted"] = "compacted"
    keys: tuple[str, ...]
    summary: str
    recap: str
    """The summary, with all that is kept word for word."""


class Source(BaseModel, frozen=True):
    session_id: str
    title: str
    through_seq: int


class SourcesNamed(BaseModel, frozen=True):
    """The session starts from the summaries of others."""

    kind: Literal["sources_named"] = "sources_named"
    sources: tuple[Source, ...]


class SourceSummarised(BaseModel, frozen=True):
    kind: Literal["source_summarised"] = "source_summarised"
    source: Source
    text: str


ContextEvent = Shortened | Compacted | SourcesNamed | SourceSummarised
