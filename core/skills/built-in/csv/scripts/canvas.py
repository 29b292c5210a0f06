"""Rectangles, lines and text on a PNG, with nothing but the standard library."""

from __future__ import annotations

import struct
import unicodedata
import zlib
from pathlib import Path

WHITE, INK, GRID, BLUE = range(4)
_PALETTE = bytes.fromhex("ffffff 24292f dfe3e8 2f6fde")
ADVANCE, HEIGHT = 6, 7
"""Of a character, in dots."""
# From the space to the tilde: five columns of dots each, with the top dot in the lowest bit.
_GLYPHS = """
0000000000 00005f0000 0007000700 147f147f14 242a7f2a12 2313086462 3649552250 0004030000
001c224100 0041221c00 14083e0814 08083e0808 00a0600000 0808080808 0060600000 2010080402
3e4141413e 00427f4000 4261514946 2241494936 1814127f10 2745454539 3c4a494930 0171090503
3649494936 064949291e 0036360000 0056360000 0814224100 1414141414 0041221408 0201510906
324979413e 7e0909097e 7f49494936 3e41414122 7f4141221c 7f49494941 7f09090901 3e4149497a
7f0808087f 00417f4100 2040413f01 7f08142241 7f40404040 7f020c027f 7f0408107f 3e4141413e
7f09090906 3e4151215e 7f09192946 2649494932 01017f0101 3f4040403f 1f2040201f 3f4038403f
6314081463 0304780403 6151494543 007f414100 0204081020 0041417f00 0402010204 8080808080
0001020400 2054545478 7f48444438 3844444420 384444487f 3854545418 087e090102 18a4a4a47c
7f08040478 00447d4000 4080847d00 7f10284400 00417f4000 7c04780478 7c08040478 3844444438
fc24242418 18242424fc 7c08040408 4854545420 043f444020 3c4040207c 1c2040201c 3c4030403c
4428102844 1ca0a0a07c 4464544c44 0008364100 00007f0000 0041360800 0804081008
"""
_FONT = {chr(code): bytes.fromhex(dots) for code, dots in enumerate(_GLYPHS.split(), start=32)}
_FONT |= {
    "€": bytes.fromhex("143e555541"),
    "£": bytes.fromhex("487e494142"),
    "°": bytes.fromhex("0006090906"),
}
_STAND_INS = str.maketrans("øØłŁđĐı’‘“”–—−×", "oOlLdDi''\"\"---x")
_PAIRS = str.maketrans({"ß": "ss", "æ": "ae", "Æ": "AE"})


def plain(text: str) -> str:
    """Without the accents and typography that the font lacks."""
    decomposed = unicodedata.normalize("NFKD", " ".join(text.translate(_STAND_INS).translate(_PAIRS).split()))
    return "".join(each for each in decomposed if not unicodedata.combining(each))


def can_write(text: str) -> bool:
    return set(plain(text)) <= set(_FONT)


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._rows = [bytearray(width) for _ in range(height)]

    def box(self, left: float, top: float, right: float, bottom: float, colour: int) -> None:
        start, end = (min(max(round(x), 0), self.width) for x in sorted((left, right)))
        first, last = (max(round(y), 0) for y in sorted((top, bottom)))
        for row in self._rows[first:last]:
            row[start:end] = bytes([colour]) * (end - start)

    def dot(self, x: float, y: float, radius: int, colour: int) -> None:
        for row in range(-radius, radius):
            half = (radius**2 - (row + 0.5) ** 2) ** 0.5
            self.box(x - half, round(y) + row, x + half, round(y) + row + 1, colour)

    def line(self, start: tuple[float, float], end: tuple[float, float], colour: int) -> None:
        across, down = end[0] - start[0], end[1] - start[1]
        steps = int(max(abs(across), abs(down))) + 1
        for step in range(steps + 1):
            x, y = round(start[0] + across * step / steps), round(start[1] + down * step / steps)
            self.box(x - 1, y - 1, x + 2, y + 2, colour)

    def text(self, x: float, middle: float, text: str, *, align: float = 0, size: int = 2) -> None:
        """`align` is the share of the text that lies left of `x`."""
        written = plain(text)
        left, top = round(x - align * len(written) * ADVANCE * size), round(middle - HEIGHT * size / 2)
        for position, character in enumerate(written):
            for column, dots in enumerate(_FONT.get(character, _FONT["?"]), start=position * ADVANCE):
                for row in (row for row in range(8) if dots >> row & 1):
                    across, down = left + column * size, top + row * size
                    self.box(across, down, across + size, down + size, INK)

    def save(self, path: Path) -> None:
        chunks = {
            b"IHDR": struct.pack(">IIBBBBB", self.width, self.height, 8, 3, 0, 0, 0),
            b"PLTE": _PALETTE,
            b"IDAT": zlib.compress(b"".join(b"\0" + row for row in self._rows)),
            b"IEND": b"",
        }
        path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(_chunk(*each) for each in chunks.items()))


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
