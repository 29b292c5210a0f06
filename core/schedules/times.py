"""Reads when a schedule is to run, for every front end. What can mean two things is never guessed."""

import re
from collections.abc import Sequence
from datetime import date, datetime

from core.config.schedules import LONGEST_EXPRESSION, Timing, checked_cron, zone_in_words
from core.errors import Refused
from core.schedules.phrases import Meaning, Reading, meaning_of, phrase_for
from core.schedules.zones import zones_called, zones_like

MOST_CHOICES = 8
MOST_WORDS_IN_A_ZONE = 4
LAST_YEAR = 2199
EXAMPLES = "“every weekday at 9”, “mondays 17:30”, “every 2 hours”, “tomorrow 3pm” or “0 9 * * 1-5”"
_QUOTES = "\"'`“”„‘’ "
_CRONTAB = re.compile(r"@[a-z]+$|[\d*][\d*,/-]* [\d*][\d*,/-]* (?:[\d*?][\d*,/lw-]*|lw?)(?: |$)|.*\*")


class Unclear(Refused):
    """It can be read in these ways, and the person has to choose."""

    def __init__(self, question: str, choices: Sequence[Timing]) -> None:
        self.question, self.choices = question, choices[:MOST_CHOICES]
        with_zone = len({each.timezone for each in choices}) > 1 or "time zone" in question
        self.typed = [as_typed(it) + f" {zone_in_words(it.timezone)}" * with_zone for it in self.choices]
        super().__init__(f"{question} Give one of these as its time: “{'”, “'.join(self.typed)}”.")


def read_timing(
    when: str, zone: str, now: float, *, own: str = "UTC", before: Timing | None = None, once: bool = False
) -> Timing:
    """A zone at the end of `when` wins over `zone`, and that over the person's `own`.

    In an edit, what is left empty stays as it was `before`. With `once`, a time with no day is today's.
    """
    if max(len(when), len(zone)) > LONGEST_EXPRESSION:
        raise Refused(f"A time or a time zone can have {LONGEST_EXPRESSION} characters at most.")
    when, named = _without_zone(" ".join(when.replace("–", "-").split()).strip(_QUOTES))
    zones, question = _zones(named or zone.strip(_QUOTES), own, before)
    if before and not (when or question) and zones == [before.timezone]:
        return before
    try:
        meanings = {each: _meaning(when, Timing(each).local(now), before, once) for each in zones}
        found = [_timing(zone, each) for zone, meaning in meanings.items() for each in meaning.readings]
    except ValueError as error:
        advice = "" if "“" in str(error).partition(" like ")[2] else f" Write it like {EXAMPLES}."
        raise Refused(f"That time can't be used: {error}.{advice}") from None
    if question := f"{meanings[zones[0]].question} {question}".strip():
        raise Unclear(question, [each for each in found if next(each.after(now), None)] or found)
    return found[0]


def as_typed(timing: Timing) -> str:
    """What `read_timing` reads as this, without its zone."""
    return phrase_for(timing.cron) if timing.cron else f"{timing.local(timing.once_at or 0):%Y-%m-%d %H:%M}"


def _without_zone(when: str) -> tuple[str, str]:
    words = when.split()
    for count in range(min(MOST_WORDS_IN_A_ZONE, len(words) - 1), 0, -1):
        # With no UTC before it, the end of "from 9 - 11" would be an offset.
        if (name := " ".join(words[-count:]).strip("().,"))[:1].isalpha() and zones_called(name):
            return " ".join(words[:-count]).removesuffix(" in").rstrip(","), name
    return when, ""


def _zones(name: str, own: str, before: Timing | None) -> tuple[list[str], str]:
    if before and name in ("", before.timezone):
        return [before.timezone], ""
    if found := zones_called(name, own) if name else [own]:
        return found, f"“{name}” can mean more than one time zone." * (len(found) > 1)
    if alike := zones_like(name):
        return alike, f"There is no time zone “{name[:40]}”."
    raise Refused(
        f"There is no time zone “{name[:40]}”. Name a large city or an offset, like Berlin or UTC+2."
    )


def _meaning(when: str, now: datetime, before: Timing | None, once: bool) -> Meaning:
    if not when:
        if not before:
            raise ValueError("it is empty")
        return Meaning([before.cron or before.local(before.once_at or 0).replace(tzinfo=now.tzinfo)])
    if _CRONTAB.match(when.lower()):
        return Meaning([when])
    days: str | date | None = now.date() if once else None
    if before:
        days = before.cron.split(maxsplit=2)[2] if before.cron else before.local(before.once_at or 0).date()
    return meaning_of(when, now, days)


def _timing(zone: str, reading: Reading) -> Timing:
    if isinstance(reading, str):
        return Timing(zone, checked_cron(reading))
    if not 1970 < reading.year <= LAST_YEAR:
        raise ValueError(f"its year must be between now and {LAST_YEAR}")
    return Timing(zone, once_at=reading.timestamp())
