"""JSON can carry NULs and half characters. UTF-8 has no room for the halves, nor PostgreSQL for the NULs."""

import re

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def encodable(text: str) -> str:
    """Joins the halves of characters that a stream split, and replaces those left over."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def storable(text: str) -> str:
    return encodable(text).replace("\x00", "\N{REPLACEMENT CHARACTER}")


def storable_json(source: str) -> str:
    """Escapes instead of replacing, so that the arguments still mean what the model wrote."""
    return _UNSTORABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", source)
