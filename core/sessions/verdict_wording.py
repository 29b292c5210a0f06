"""Keeps the words "Checks passed" out of a result that has another verdict, whoever wrote them."""

import re

# What leaves no mark once Markdown or HTML is drawn. All repeats are bounded, which keeps a search linear.
_UNSEEN = (
    r"(?:\]\([^()\s]{0,500}\)|</?[a-z][^<>]{0,200}>"
    r"|[*_~`\[\]\\\xad\u034f\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]){0,12}+"
)
_SPACE = r"(?:\s|&(?:nbsp|ensp|emsp|thinsp|#0*(?:32|160)|#x0*(?:20|a0));){1,200}+"
_GAP = rf"{_UNSEEN}(?:{_SPACE}{_UNSEEN}){{1,6}}+"


def however_written(words: str) -> str:
    """A pattern, to use with IGNORECASE, for all that reads as these words once it is drawn."""
    return _GAP.join(_UNSEEN.join(map(_letter, word)) for word in words.split())


def _letter(letter: str) -> str:
    codes = (ord(letter.lower()), ord(letter.upper()))
    return f"(?:{letter}|&#(?:{'|'.join(f'0*{code}|x0*{code:x}' for code in codes)});)"


_PASS = re.compile(f"({however_written('checks')}{_GAP})({however_written('passed')})", re.IGNORECASE)


def unconfirmed(text: str, after: str = "") -> str:
    """Puts the claim in quotes, as in: All checks “passed”. `after` is what is shown just before the text."""
    quoted = _PASS.sub(
        lambda found: f"{found[1]}“{found[2]}”" if found.start(2) >= len(after) else found[0], after + text
    )
    return quoted[len(after) :]
