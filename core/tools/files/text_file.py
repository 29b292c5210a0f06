"""A file's bytes as text, and back. An encoding is always named by someone, never guessed."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from pydantic import Field

from core.config.secrets import REDACTED, Secrets
from core.tools.files.conventions import Conventions
from core.tools.tool import ToolError

BINARY_PROBE = 8000
NAME_IT = "Give its `encoding`, such as cp1252, if you know it"
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BOMS = {
    codec: "\ufeff".encode(codec) for codec in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
}
_WITH_BOM = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
# Python has codecs for these, but no file is stored in them.
_NO_CHARSETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "undefined", "utf-7")
_LINE_END = re.compile(r"\n|\r(?<!\r\r)\r*+(?:\n|\Z)")
_ANY_LINE_END = re.compile(r"\r\n?|\n")
_UNDECODED = re.compile("[\udc80-\udcff]")

EncodingName = Annotated[str, Field(max_length=40)]


class BinaryFile(ToolError):
    """It isn't text in any encoding that was named."""


@dataclass(frozen=True)
class Encoding:
    codec: str = "utf-8"
    bom: bytes = b""

    @property
    def is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))


UTF_8 = Encoding()


@dataclass(frozen=True)
class TextFile:
    name: str
    text: str
    """Without the BOM. A byte that couldn't be decoded is a lone surrogate."""
    encoding: Encoding
    problem: str = ""
    """Why its encoding is unknown, if it is."""

    @cached_property
    def line_end(self) -> re.Pattern[str]:
        """A lone CR ends a line only in a file that has no LF, so that lines are numbered as git does it."""
        return _ANY_LINE_END if "\r" in self.text and "\n" not in self.text else _LINE_END

    @cached_property
    def plain(self) -> str:
        """With LF for every line end."""
        return self.line_end.sub("\n", self.text) if "\r" in self.text else self.text

    @cached_property
    def lines(self) -> list[str]:
        return lines_of(self.plain)

    @cached_property
    def ends(self) -> list[str]:
        return self.line_end.findall(self.text)

    def displayed(self, secrets: Secrets) -> str:
        """As the model may see it, with each line at its own number."""
        text = self.plain
        for value in secrets.values:
            secret = self.line_end.sub("\n", value)
            text = text.replace(secret, REDACTED + "\n" * secret.count("\n"))
        return (_UNDECODED.sub("\ufffd", text) if self.problem else text).replace("\0", "\ufffd")

    def encode(self, text: str) -> bytes:
        codec = self.encoding.codec
        try:
            content = text.encode(codec, "surrogateescape" if self.problem else "strict")
        except UnicodeEncodeError as error:
            raise ToolError(
                f"{self.name} is in {codec}, which has no {text[error.start]!r}. "
                "Use another character or an escape, or convert the file with iconv first."
            ) from None
        if not self.problem and _decoded(content, Encoding(codec)) != text:
            raise ToolError(
                f"{self.name} is in {codec}, which would alter that text. Change it with a command."
            )
        return self.encoding.bom + content


def lines_of(plain: str) -> list[str]:
    # Not `splitlines`, which also splits at form feeds and would number lines unlike every other tool.
    return plain.removesuffix("\n").split("\n") if plain else []


def joined(plain: str, ends: list[str]) -> str:
    """`plain` with these in place of its LFs."""
    *lines, rest = plain.split("\n")
    if any(end[-1] == "\n" for end in ends):
        # Among LFs, a lone CR ends only the very last line.
        last = len(ends) - (not rest)
        ends = [end + "\n" * (end[-1] == "\r" and index < last) for index, end in enumerate(ends)]
    return "".join(line + end for line, end in zip(lines, ends, strict=True)) + rest


def encoding_named(name: str) -> Encoding | None:
    """Takes the names of Python, git and EditorConfig."""
    with suppress(LookupError, ValueError):
        codec = codecs.lookup(name.lower().removesuffix("-bom")).name
        if codec not in _NO_CHARSETS and "a".encode(codec):
            has_bom, codec = name.lower().endswith("-bom") or codec in _WITH_BOM, _WITH_BOM.get(codec, codec)
            return Encoding(codec, _BOMS.get(codec, b"") if has_bom else b"")
    return None


def new_file(name: str, named: str | None, conventions: Conventions) -> TextFile:
    chosen, source = (named, "The call") if named else (conventions.encoding or "utf-8", conventions.source)
    if not (encoding := encoding_named(chosen)):
        raise ToolError(f"{source} names the unknown encoding {chosen[:40]!r}. {NAME_IT}.")
    return TextFile(name, "", encoding)


def decode(
    name: str, content: bytes, named: str | None, conventions: Conventions, secrets: Secrets
) -> TextFile:
    """By the BOM, else the encoding that the call has `named`, else the repository's, else as UTF-8."""
    file = _decode(name, content, named, conventions)
    if "\0" in file.text[:BINARY_PROBE]:
        raise BinaryFile(f"{name} is a binary file of {len(content):,} bytes. Inspect it with a command.")
    # In the wrong encoding a secret would pass redaction, and could be worked out from what is shown.
    if any(value.encode() in content and value not in file.text for value in secrets.values):
        raise ToolError(f"{name} is not in {file.encoding.codec}. Give another `encoding`.")
    return file


def utf8_beyond_ascii(content: bytes) -> bool:
    return not content.isascii() and _decoded(content, UTF_8) is not None


def misreads_utf8(named: str | None, content: bytes) -> bool:
    """Text in another encoding is hardly ever valid UTF-8 too, so naming one for it is a mistake."""
    encoding = encoding_named(named or "utf-8") or UTF_8
    return (
        encoding.codec != "utf-8" and not content.startswith(codecs.BOM_UTF8) and utf8_beyond_ascii(content)
    )


def recalled_note(file: TextFile, is_recalled: bool) -> str:
    if not is_recalled or file.encoding.bom or file.encoding == UTF_8:
        return ""
    return f"\n[In {file.encoding.codec}, which an earlier call named for this file.]"


def may_be_text(start: bytes, conventions: Conventions) -> bool:
    declared = encoding_named(conventions.encoding or "utf-8")
    return (
        b"\0" not in start or start.startswith(tuple(_BOMS.values())) or bool(declared and declared.is_wide)
    )


def _decode(name: str, content: bytes, named: str | None, conventions: Conventions) -> TextFile:
    wanted = new_file(name, named, conventions).encoding if named else None
    for marked in (Encoding(codec, bom) for codec, bom in _BOMS.items() if content.startswith(bom)):
        if (text := _decoded(content, marked)) is not None:
            return TextFile(name, text, marked)
    if wanted:
        if (text := _decoded(content, Encoding(wanted.codec))) is None:
            raise ToolError(
                f"{name} is not valid {wanted.codec}. Give another `encoding`, or convert it with iconv."
            )
        return TextFile(name, text, Encoding(wanted.codec) if content else wanted)
    declared = encoding_named(conventions.encoding or "utf-8")
    for encoding in [declared, UTF_8] if declared and _applies(declared, content, conventions) else [UTF_8]:
        if (text := _decoded(content, Encoding(encoding.codec))) is not None:
            return TextFile(name, text, Encoding(encoding.codec) if content else encoding)
    problem = f"{name} is not UTF-8, and nothing names its encoding"
    if conventions.encoding:
        problem = f"{name} can't be read as {conventions.encoding[:40]}, which {conventions.source} names"
    bom = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    return TextFile(
        name, content.removeprefix(bom).decode(errors="surrogateescape"), Encoding(bom=bom), problem
    )


def _applies(declared: Encoding, content: bytes, conventions: Conventions) -> bool:
    """A broad rule is often untrue of a UTF-8 file under it, and obeying it would mix two encodings."""
    if conventions.is_converted or not content:
        return True
    if declared.is_wide:
        return b"\0" in content or _decoded(content, UTF_8) is None
    return not utf8_beyond_ascii(content)


def _decoded(content: bytes, encoding: Encoding) -> str | None:
    with suppress(UnicodeError):
        return content.removeprefix(encoding.bom).decode(encoding.codec)
    return None
