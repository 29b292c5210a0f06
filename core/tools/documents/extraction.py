"""Has the extractor take a file apart, within limits. Parsers hang, swell and crash on crafted files."""

import asyncio
from dataclasses import dataclass
from importlib.resources import files

import anyio
from anyio.lowlevel import RunVar
from pydantic import Base64Bytes, BaseModel, ValidationError

from core.models.transcript import image_type
from core.sandbox.isolation import run_isolated
from core.sandbox.launcher import Host
from core.sandbox.processes import Bounds

EXTRACT_SECONDS: float = 30
LARGEST_EXTRACT = 30_000_000
MOST_AT_ONCE = 2
_SOURCE = files(__package__).joinpath("extractor.py").read_text()
_LIBRARIES = ("pypdf", "PIL", "cryptography")
_turns: RunVar[anyio.Semaphore] = RunVar("extractions")


@dataclass(frozen=True)
class Kind:
    name: str
    unit: str
    most: int
    """Units in one call."""


IMAGE, PDF, NOTEBOOK = Kind("image", "Image", 1), Kind("PDF", "Page", 20), Kind("notebook", "Cell", 200)


class Part(BaseModel):
    texts: list[str]
    images: list[Base64Bytes]
    label: str


class Extract(BaseModel):
    total: int = 0
    parts: list[Part] = []
    problem: str | None = None


def kind_of(name: str, content: bytes) -> Kind | None:
    is_bitmap = name.lower().endswith(".bmp") and content.startswith(b"BM")
    if image_type(content) or is_bitmap or content.startswith((b"II*\0", b"MM\0*")):
        return IMAGE
    # Readers accept a PDF with a little of something else before it.
    if content.startswith(b"%PDF-") or (name.lower().endswith(".pdf") and b"%PDF-" in content[:1024]):
        return PDF
    return NOTEBOOK if name.lower().endswith(".ipynb") else None


async def extract(host: Host, kind: Kind, content: bytes, first: int, most: int) -> Extract:
    arguments, bounds = [kind.name, str(first), str(most)], Bounds(EXTRACT_SECONDS, LARGEST_EXTRACT)
    _turns.set(turns := _turns.get(anyio.Semaphore(MOST_AT_ONCE)))
    async with turns:
        process = await run_isolated(host, _SOURCE, _LIBRARIES, arguments, content, bounds)
    if not process.ok:
        return Extract(problem=f"its reader failed ({process.complaint})")
    try:
        return await asyncio.to_thread(Extract.model_validate_json, process.stdout)
    except ValidationError:
        return Extract(problem="it is damaged")
