"""Git's patch as files and numbered lines."""

import re
from dataclasses import dataclass, field

from bot.chat.text import reveal
from core.screen.masking import mask

_FILE = "diff --git "
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_NOTES = {"new file": "added", "deleted file": "deleted", "new mode": "mode changed", "Binary": "binary"}


@dataclass(eq=False)
class DiffFile:
    number: int
    name: str
    notes: list[str] = field(default_factory=list)
    added: int = 0
    removed: int = 0


@dataclass(frozen=True)
class DiffLine:
    file: DiffFile
    kind: str
    """`file`, `hunk`, `added`, `removed` or `same`."""
    text: str = ""
    old: int | None = None
    new: int | None = None


def parse(patch: str) -> list[DiffLine]:
    """Each file begins with a line of the kind `file`."""
    sections = re.split(f"(?:^|\n){_FILE}", mask(patch).removesuffix("\n"))[1:]
    return [line for number, section in enumerate(sections) for line in _lines(number, section)]


def _lines(number: int, section: str) -> list[DiffLine]:
    names, *rest = section.split("\n")
    # Unless it was renamed, which a later line says, the name is there twice.
    file = DiffFile(number, _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/"))
    lines, old, new = [DiffLine(file, "file")], 0, 0
    for raw in rest:
        text = reveal(raw.removesuffix("\r"))
        if hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
            lines.append(DiffLine(file, "hunk", text))
        elif len(lines) == 1 and not text.startswith("["):
            _read_header(file, raw)
        elif text.startswith("+"):
            lines.append(DiffLine(file, "added", text[1:], None, new))
            new, file.added = new + 1, file.added + 1
        elif text.startswith("-"):
            lines.append(DiffLine(file, "removed", text[1:], old, None))
            old, file.removed = old + 1, file.removed + 1
        elif text.startswith(" "):
            lines.append(DiffLine(file, "same", text[1:], old, new))
            old, new = old + 1, new + 1
        elif text:
            lines.append(DiffLine(file, "hunk", text))
    return lines


def _read_header(file: DiffFile, header: str) -> None:
    if header.startswith("rename from "):
        file.notes.append(f"was {_unquoted(header.removeprefix('rename from '))}")
    elif header.startswith("rename to "):
        file.name = _unquoted(header.removeprefix("rename to "))
    file.notes += [note for start, note in _NOTES.items() if header.startswith(start)]


def _unquoted(name: str) -> str:
    """Git writes an unusual name as a C string of its bytes."""
    if re.fullmatch(r'"(?:[^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*"', name):
        name = name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
    return reveal(name)
