"""What the protocols share."""

import math

MOST_PIECES = 4


def pieces(text):
    size = max(1, math.ceil(len(text) / MOST_PIECES))
    return [text[start : start + size] for start in range(0, len(text), size)]


def blocks(content):
    """Content may be a string or a list of blocks."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(content):
    return "\n".join(block["text"] for block in blocks(content) if "text" in block)


def bearer_key(headers):
    return headers.get("Authorization", "").removeprefix("Bearer ")


def openai_error_body(error):
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    return {"error": {"message": error.message, "type": kind, "param": None, "code": error.code}}
