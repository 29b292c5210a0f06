"""Lays out what was extracted from an image, a PDF or a notebook, as a result of `read`."""

from core.config.secrets import Secrets
from core.models.storable import storable
from core.models.transcript import Image, image_type
from core.tools.documents.extraction import IMAGE, NOTEBOOK, Extract, Kind, Part
from core.tools.showing import clip
from core.tools.tool import ToolError

MOST_CHARACTERS = 40_000
LONGEST_OUTPUT = 4000
STORED_AS_JSON = "The file itself is JSON, with each line of a cell as an escaped string."


def display(name: str, kind: Kind, found: Extract, first: int, secrets: Secrets) -> tuple[str, list[Image]]:
    if found.problem:
        raise ToolError(f"The {kind.name} {name} can't be shown: {found.problem}. Inspect it with a command.")
    if kind is IMAGE:
        return f"{name}: {found.parts[0].label}.", _images(found.parts)
    unit = kind.unit.lower()
    if not found.total:
        return f"(The {kind.name} has no {unit}s.)", []
    if first > found.total:
        raise ToolError(f"The {kind.name} ends at {unit} {found.total}. Use a smaller offset.")
    sections: list[str] = []
    for number, part in enumerate(found.parts, first):
        section = _section(f"{kind.unit} {number}", part, secrets)
        if sections and sum(map(len, sections)) + len(section) > MOST_CHARACTERS:
            break
        sections.append(section)
    last = first + len(sections) - 1
    ending = [f"{kind.unit}s {first}-{last} of {found.total}."]
    ending += [f"Continue with offset={last + 1}."] * (last < found.total) + [STORED_AS_JSON] * (
        kind is NOTEBOOK
    )
    return "\n\n".join([*sections, f"[{' '.join(ending)}]"]), _images(found.parts[: len(sections)])


def _section(heading: str, part: Part, secrets: Secrets) -> str:
    texts = [storable(secrets.redact(text)).replace("\r\n", "\n").rstrip() for text in part.texts]
    outputs = [f"[Output]\n{clip(text, LONGEST_OUTPUT)}" for text in texts[1:]]
    heading = f"[{heading}: {storable(part.label)}]" if part.label else f"[{heading}]"
    return clip("\n".join([heading, *texts[:1], *outputs]), MOST_CHARACTERS)


def _images(parts: list[Part]) -> list[Image]:
    return [Image(image_type(data) or "", data) for part in parts for data in part.images]
