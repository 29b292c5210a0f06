"""Looks for secrets in what is about to leave: texts, files, their names, and what they have packed.

All of this blocks. `core/agent/calls/screening.py` stops the step, and `masking` is for what is only shown.
"""

import hashlib
import tempfile
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO

from core.config.secrets import Secrets
from core.screen import archives
from core.screen.findings import MOST_LINES, OWN_SECRET, Finding, fingerprint
from core.screen.patterns import LONGEST_SECRET, Spot, spots
from core.text import headline

CHUNK = 1 << 20
MOST_HITS = 10_000
DEEPEST_PACKING = 4
MOST_UNPACKED = 1_000_000_000
MOST_MEMBERS = 50_000
LONGEST_PLACE = 200
SAME_START = 24
"""In an archive's own bytes, the next header may run on from a secret's end."""
KEY_FILE = "a kind of file that holds keys"
SEALED = "an archive that can't be looked into"
_KEY_FILES = (
    *(".env", ".netrc", ".pgpass", ".pypirc", ".git-credentials", "*.p12", "*.pfx", "*.jks", "*.keystore"),
    *("*.ppk", "*.kdbx", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".gnupg", ".git"),
)
_OFTEN_KEY_FILES = (".env.*", "*.env", ".envrc", ".npmrc", "*.pem", "*.key", ".ssh", ".aws")
_TEMPLATES = (".env.example", ".env.sample", ".env.template")


@dataclass(frozen=True)
class SecretHit:
    """One secret, with its value. It is never stored or shown."""

    place: str
    kind: str
    value: str
    """One character for each byte. Where a file counts as a whole, its digest."""
    line: int | None = None


def findings_of(hits: Iterable[SecretHit], commit: str = "") -> list[Finding]:
    by_place: dict[str, list[SecretHit]] = {}
    for hit in hits:
        by_place.setdefault(hit.place, []).append(hit)
    found = []
    for place, there in by_place.items():
        lines = sorted({hit.line for hit in there if hit.line})
        finding = Finding(
            place=headline(place.encode(errors="backslashreplace").decode(), LONGEST_PLACE),
            kinds=tuple(sorted({hit.kind for hit in there}, key=lambda kind: (kind != OWN_SECRET, kind))),
            key=fingerprint([place, *sorted({hit.value for hit in there})]),
            lines=tuple(lines[:MOST_LINES]),
            more_lines=len(lines[MOST_LINES:]),
            commit=commit,
        )
        found.append(finding)
    return found


def is_key_file(path: str, *, is_public: bool) -> bool:
    """A repository often has a harmless `.npmrc` or `*.pem`. What anyone can open is held to more."""
    names = (*_KEY_FILES, *_OFTEN_KEY_FILES) if is_public else _KEY_FILES
    parts = (part for part in path.lower().split("/") if part not in _TEMPLATES)
    return any(fnmatchcase(part, name) for part in parts for name in names)


@dataclass
class _Allowance:
    """How much more of one file may be unpacked."""

    size: int
    members: int


@dataclass(frozen=True)
class Screen:
    secrets: Secrets
    spool_folder: Path | None = None
    """For archives within archives. The system's own temporary folder may be memory."""

    def texts(self, by_place: Mapping[str, str]) -> list[Finding]:
        return findings_of(hit for place, text in by_place.items() for hit in self.in_text(place, text))

    def file(self, path: str, content: IO[bytes], *, is_public: bool) -> list[Finding]:
        """By its name and its content."""
        hits = [*self.in_name(path), *self.in_content(path, content)]
        if is_key_file(path, is_public=is_public):
            hits.append(self.as_whole(path, KEY_FILE, content))
        return findings_of(hits)

    def in_text(self, place: str, text: str) -> list[SecretHit]:
        content = BytesIO(text.encode(errors="backslashreplace"))
        hits = self._search(self.secrets.redact(place), iter(lambda: content.read(CHUNK), b""))
        return [hit if "\n" in text else SecretHit(hit.place, hit.kind, hit.value) for hit in hits]

    def in_name(self, path: str) -> list[SecretHit]:
        return self.in_text(f"the name of {path}", path)

    def in_content(self, path: str, content: IO[bytes]) -> list[SecretHit]:
        """`content` must be seekable."""
        content.seek(0)
        hits: list[SecretHit] = []
        unlisted: set[str] = set()
        try:
            for hit in self._in_file(
                self.secrets.redact(path), content, _Allowance(MOST_UNPACKED, MOST_MEMBERS), depth=0
            ):
                if len(hits) < MOST_HITS:
                    hits.append(hit)
                else:
                    unlisted.add(hit.kind)
        except archives.Sealed:
            unlisted.add(SEALED)
        return [*hits, *(self.as_whole(path, kind, content) for kind in unlisted)]

    def as_whole(self, path: str, kind: str, content: IO[bytes]) -> SecretHit:
        content.seek(0)
        digest = hashlib.sha256()
        while chunk := content.read(CHUNK):
            digest.update(chunk)
        return SecretHit(self.secrets.redact(path), kind, digest.hexdigest())

    def _in_file(self, place: str, file: IO[bytes], left: _Allowance, depth: int) -> Iterator[SecretHit]:
        head = file.read(archives.HEAD)
        chunks = _chunks(head, file, left if depth else None)
        if not archives.is_packed(head):
            is_wide = head.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
            yield from self._search(
                place, (each.replace(b"\0", b"") for each in chunks) if is_wide else chunks
            )
        elif depth >= DEEPEST_PACKING:
            raise archives.Sealed
        elif not depth:
            yield from self._in_archive(place, file, head, left, depth)
        else:
            with tempfile.TemporaryFile(dir=self.spool_folder) as spool:
                spool.writelines(chunks)
                yield from self._in_archive(place, spool, head, left, depth)

    def _in_archive(
        self, place: str, file: IO[bytes], head: bytes, left: _Allowance, depth: int
    ) -> Iterator[SecretHit]:
        seen: set[tuple[str, str]] = set()
        is_whole = True
        try:
            for name, member in archives.members(file, head):
                left.members -= 1
                if left.members < 0:
                    raise archives.Sealed
                inner = self.secrets.redact(f"{name} in {place}") if name else place
                for hit in chain(
                    self.in_text(f"a name in {place}", name), self._in_file(inner, member, left, depth + 1)
                ):
                    seen.add((hit.kind, hit.value[:SAME_START]))
                    yield hit
        except (archives.Sealed, *archives.DAMAGED):
            is_whole = False
        # Its comments and headers, and whatever follows its end.
        file.seek(0)
        for hit in self._search(place, iter(lambda: file.read(CHUNK), b"")):
            if (hit.kind, hit.value[:SAME_START]) not in seen:
                yield SecretHit(place, hit.kind, hit.value)
        if not is_whole:
            raise archives.Sealed

    def _search(self, place: str, chunks: Iterator[bytes]) -> Iterator[SecretHit]:
        own = [value.encode().decode("latin-1") for value in self.secrets.values]
        margin = max([LONGEST_SECRET, *map(len, own)])
        window, start, line = next(chunks, b"").decode("latin-1"), 0, 1
        while True:
            following = next(chunks, None)
            # What starts near the end may be cut, so it waits for the next window.
            stop = len(window) if following is None else max(start, len(window) - margin)
            counted = start
            for spot in _likely(window, own):
                if start <= spot.start < stop:
                    line, counted = line + window.count("\n", counted, spot.start), spot.start
                    yield SecretHit(place, spot.kind, window[spot.start : spot.stop], line)
            if following is None:
                return
            line += window.count("\n", counted, stop)
            kept = max(0, stop - margin)
            window, start = window[kept:] + following.decode("latin-1"), stop - kept


def _chunks(head: bytes, file: IO[bytes], left: _Allowance | None) -> Iterator[bytes]:
    chunk = head + file.read(CHUNK)
    while chunk:
        if left:
            left.size -= len(chunk)
            if left.size < 0:
                raise archives.Sealed
        yield chunk
        chunk = file.read(CHUNK)


def _likely(text: str, own: Sequence[str]) -> list[Spot]:
    """In order, with one for each secret, though several shapes may fit it."""
    found, done = [], 0
    for spot in spots(text):
        if spot.is_likely and spot.start >= done:
            found.append(spot)
            done = spot.stop
    for value in own:
        at = text.find(value)
        while at >= 0:
            found.append(Spot(OWN_SECRET, at, at + len(value), at))
            at = text.find(value, at + len(value))
    return sorted(found, key=lambda spot: spot.start)
