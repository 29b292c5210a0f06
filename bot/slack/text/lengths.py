"""Measuring and cutting text for Slack's limits."""

ELLIPSIS = "…"


def length(text: str) -> int:
    """The length in UTF-16 units. It is never less than `len`, so it is safe however Slack counts."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def clip(text: str, limit: int) -> str:
    """The text within `limit`, ending in an ellipsis if anything was cut."""
    if _head(text, limit) == text:
        return text
    return _head(text, limit - 1) + ELLIPSIS if limit > 0 else ""


def split_text(text: str, limit: int) -> list[str]:
    """Pieces within `limit` that add up to the text, cut after a line, or failing that after a word."""
    pieces = []
    start = 0
    while start < len(text):
        piece = _head(text[start : start + limit], limit)
        if not piece:
            raise ValueError(f"A limit of {limit} leaves no room for a character.")
        if start + len(piece) < len(text):
            piece = piece[: _best_cut(piece)]
        pieces.append(piece)
        start += len(piece)
    return pieces


def _best_cut(piece: str) -> int:
    return piece.rfind("\n") + 1 or piece.rfind(" ", len(piece) // 2) + 1 or len(piece)


def _head(text: str, limit: int) -> str:
    head = text[: max(limit, 0)]
    while head and (excess := length(head) - limit) > 0:
        # A character is at most two units, so this never drops more than it must.
        head = head[: -((excess + 1) // 2)]
    return head
