"""A session's screenshots, kept as artifacts that no list shows, and how two of them differ."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from io import BytesIO

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont

from core.artifacts.errors import ArtifactError, explained
from core.artifacts.service import Artifacts, Label
from core.sessions.verdicts import Shot
from storage.database import Transaction
from storage.files import artifacts as rows
from storage.files.artifacts import SHOWN_TO_MODEL
from storage.work.sessions import Session

# Of 255, in any channel. Rounding in the browser stays below this, and hardly anyone could see it.
NOISE = 3
MARGIN, CAPTION = 16, 48


@dataclass(frozen=True)
class ScreenshotStore:
    artifacts: Artifacts
    session: Session

    async def keep(self, name: str, png: bytes) -> Shot:
        label = Label(self.session.id, f"{SHOWN_TO_MODEL}shot/{name}", self.session.owner, f"{name}.png")
        kept = await self.artifacts.keep(label, png)
        return Shot(name=name, blob=kept.id, sha256=kept.sha256, size=kept.size)

    async def read(self, shot: Shot) -> bytes:
        with explained():
            async with self.artifacts.blobs.open(shot.blob) as reading:
                png = b"".join([chunk async for chunk in reading.chunks()])
        if hashlib.sha256(png).hexdigest() != shot.sha256:
            raise ArtifactError(f"The stored screenshot {shot.name} is not the one that was taken.")
        return png

    async def has(self, shots: Sequence[Shot]) -> bool:
        """False for another session's, which may be private."""

        def query(tx: Transaction) -> bool:
            found = [rows.find(tx, shot.blob) for shot in shots]
            return all(each and each.session_id == self.session.id and each.is_kept(tx.now) for each in found)

        return not shots or await self.artifacts.database.read(query)


def share_changed(before: bytes, after: bytes) -> float:
    if before == after:
        return 0
    changed = _changed(_opened(before), _opened(after))
    return changed.histogram()[255] / (changed.width * changed.height)


def sheet(pngs: Mapping[str, bytes]) -> bytes:
    """One picture or two, by their captions. Two get a third, of where they differ."""
    panels = {caption: _opened(png) for caption, png in pngs.items()}
    if len(panels) == 2:
        panels["Difference"] = _marked(*panels.values())
    return _laid_out(panels)


def _marked(old: Image.Image, new: Image.Image) -> Image.Image:
    changed = _changed(old, new).filter(ImageFilter.MaxFilter(3))
    marked = Image.new("RGB", changed.size, "white")
    marked.paste(new.convert("L").point(lambda level: 190 + level // 4))
    marked.paste("#e0004d", mask=changed)
    return marked


def _opened(png: bytes) -> Image.Image:
    return Image.open(BytesIO(png), formats=["PNG"]).convert("RGB")


def _changed(old: Image.Image, new: Image.Image) -> Image.Image:
    """White where they differ, and where only one of them reaches."""
    changed = Image.new("L", (max(old.width, new.width), max(old.height, new.height)), 255)
    distance = reduce(ImageChops.lighter, ImageChops.difference(old, new).split())
    changed.paste(distance.point(lambda level: 255 * (level > NOISE)))
    return changed


def _laid_out(panels: dict[str, Image.Image]) -> bytes:
    width = max(panel.width for panel in panels.values()) + MARGIN
    height = max(panel.height for panel in panels.values()) + CAPTION
    # Wide pages go below each other, which suits a phone.
    across, down = (0, height) if width > height else (width, 0)
    more = len(panels) - 1
    paper = Image.new("RGB", (width + across * more + MARGIN, height + down * more + MARGIN), "#24292f")
    pen, font = ImageDraw.Draw(paper), ImageFont.load_default(26)
    for position, (caption, panel) in enumerate(panels.items()):
        left, top = MARGIN + across * position, down * position
        pen.text((left, top + 10), caption, "white", font)
        paper.paste(panel, (left, top + CAPTION))
    paper.save(png := BytesIO(), "PNG")
    return png.getvalue()
