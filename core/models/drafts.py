"""A reply while it is being written, and how much of it is likely to stay."""

import re

from core.models.markup import before_tokens, is_in_bare_reasoning, without_markup
from core.models.storable import storable
from core.models.text_calls.intent import before_calls
from core.models.transcript import Draft

_OPEN_TAG = re.compile(r"(?:<(?!\s)[^<>\n]{0,80}|\[/?[A-Z_]{0,12}|◁/?\w{0,5})\Z")
_LONGEST_OPEN_TAG = 81


def likely_to_stay(draft: Draft) -> str:
    """Without reasoning and calls, or an end that may turn out to begin either. It is not redacted."""
    written = "".join(draft.pieces)
    if is_in_bare_reasoning(written, is_expected=draft.opens_with_reasoning):
        return ""
    text = before_calls(before_tokens(without_markup(written)), draft.tools)
    tag = _OPEN_TAG.search(text, max(0, len(text) - _LONGEST_OPEN_TAG))
    return storable(text[: tag.start()] if tag else text)
