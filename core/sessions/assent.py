"""Whoever types "yes" under a card wants it approved, which is the opposite of withdrawing it."""

import re

from core.errors import Refused
from core.sessions.needs import Approval, Question, parse_need
from storage.work.waits import Wait

MOST_WORDS = 6
_ASSENT = frozenset(
    re.findall(
        r"\S+",
        """
        y yes yep yeah yup ok okay k sure approve approved lgtm go ahead proceed continue good fine great
        +1 thumbsup white_check_mark heavy_check_mark ok_hand 👍 ✅ ✔ 👌
        """,
    )
)
_FILLER = frozenset(re.findall(r"\S+", "please thanks thank you looks sounds to me do it run for that is by"))
_WORD = re.compile(r"\+1|[^\W\d]+|\d+|[👍✅✔👌?]")


def is_bare_assent(text: str) -> bool:
    words = _WORD.findall(re.sub(r":skin-tone-\d:", "", text.lower()))
    if not 0 < len(words) <= MOST_WORDS or not set(words) <= _ASSENT | _FILLER:
        return False
    return not _ASSENT.isdisjoint(words) or words[-2:] in (["do", "it"], ["run", "it"])


def refuse_bare_assent(wait: Wait, text: str) -> None:
    need = parse_need(wait.need)
    if not isinstance(need, Question) and is_bare_assent(text):
        button = "Approve" if isinstance(need, Approval) else "Continue"
        raise Refused(f"A message can't decide this. Press the {button} button on the card above.")
