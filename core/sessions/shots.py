"""Pictures and reports that a log refers to. Stored: add fields with defaults, and rename nothing."""

from typing import Literal

from pydantic import BaseModel

from core.models.transcript import LARGEST_IMAGE, StoredImage


class Shot(BaseModel, frozen=True):
    """A PNG that is kept as an artifact."""

    name: str
    blob: str
    sha256: str
    size: int

    @property
    def fits_model(self) -> bool:
        return self.size <= LARGEST_IMAGE

    @property
    def for_model(self) -> StoredImage:
        return StoredImage(blob=self.blob, media_type="image/png", size=self.size)


class Difference(BaseModel, frozen=True):
    """A page that doesn't look like its baseline, or has none."""

    before: str | None
    """The baseline's SHA-256."""
    after: Shot
    sheet: Shot
    """Before, after and difference, in one picture."""
    summary: str


class EvidenceKept(BaseModel, frozen=True):
    kind: Literal["evidence_kept"] = "evidence_kept"
    tree: str
    blob: str


class Diagram(BaseModel, frozen=True):
    lines: tuple[int, int]
    """Of the answer, as a slice."""
    source: str
    blob: str


class DiagramsDrawn(BaseModel, frozen=True):
    kind: Literal["diagrams_drawn"] = "diagrams_drawn"
    diagrams: tuple[Diagram, ...]
