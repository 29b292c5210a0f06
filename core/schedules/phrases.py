"""English for when something happens, such as `every weekday at 9`, as crontab expressions or local times.

Each rule takes its words out of the text. A word that none takes is an error, so nothing typed is ignored.
"""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from itertools import product

from core.config.schedules import DAYS, MONTHS

MOST_CLOCK_TIMES = 6
LAST_UNCLEAR_HOUR = 6
"""Nobody can tell which "at 5" is, while "at 9" is the morning's."""
USUAL_TIMES = (time(9), time(12), time(17), time(0))
EVEN_MINUTES = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440)
NTH = ("first", "second", "third", "fourth")
_HOURS_OF = {
    "morning": range(12),
    "afternoon": range(12, 19),
    "evening": range(16, 24),
    "night": (*range(7), *range(17, 24)),
}
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_DAY = rf"(?:{'|'.join([*DAYS, *(each[:3] for each in DAYS), 'tues', 'weds', 'thurs?'])})s?"
_MONTH = f"(?:{'|'.join([*MONTHS, *(each[:3] for each in MONTHS), 'sept'])})"
_CLOCK = r"(?:noon|midday|midnight|\d{1,2}(?:[:.h]\d\d(?::00)?|h)?(?: ?[ap]m)?)"
_TO = r"(?: ?- ?| (?:to|through|thru|until|till) )"
_ORDINAL = r"(?:\d{1,2}(?:st|nd|rd|th)|last)"
_MONTHLY = r"(?:of|in) (?:the|every|each) month"
_FILLERS = ("at", "on", "the", "and", "of", "oclock")

Reading = str | datetime
"""A crontab expression, or one moment."""


@dataclass(frozen=True)
class Meaning:
    readings: Sequence[Reading]
    question: str = ""
    """Set if the person has to choose, even when there is only one reading to offer."""


def meaning_of(text: str, now: datetime, days_so_far: str | date | None = None) -> Meaning:
    """`days_so_far` are for a text that names none: a date, or the last three fields of an expression."""
    return _Phrase(_tidied(text), now, days_so_far).meaning()


def _tidied(text: str) -> str:
    text = re.sub(r"\b([ap])\.m\b\.?|(?<=\d)([ap])\.m\b\.?", r"\1\2m", text.lower())
    text = re.sub(r"&|(?<=\d), (?=\d\d?\b)", " and ", re.sub("['’]", "", text))
    text = re.sub(r"[;@]|(?<!\d),|,(?!\d)", " ", text).rstrip(".! ")
    text = re.sub(r"(?<=\d)t(?=\d\d:)", " ", text).replace("everyday", "every day")
    text = re.sub(rf"(?<=[a-z])/(?={_DAY}\b)", " ", text)
    words = (str(_NUMBERS.index(word) + 1) if word in _NUMBERS else word for word in text.split())
    return " ".join(words)


@dataclass
class _Phrase:
    text: str
    now: datetime
    days_so_far: str | date | None
    questions: list[str] = field(default_factory=list)
    repeats: bool = False

    def meaning(self) -> Meaning:
        if later := re.fullmatch(r"(?:once )?in (\d{1,3}|an?) ?(min|minute|h|hour)s?", self.text):
            minutes = (int(later[1]) if later[1].isdigit() else 1) * (60 if later[2][0] == "h" else 1)
            return Meaning([self.now.astimezone(UTC) + timedelta(minutes=minutes)])
        if self._take(rf"every (?:other|\d+) (?:days?|weeks?|{_DAY})|biweekly|fortnightly"):
            raise ValueError("a schedule can't skip days or weeks. Name them, like “the 1st and 15th at 9”")
        intervals, half = self._intervals(), self._half_of_day()
        days = self._days(is_interval=bool(intervals))
        clocks = [] if intervals else self._clocks(half, names_days=days not in ([], ["* * *"]))
        if left := [word for word in self.text.split() if word not in (*_FILLERS, "|")]:
            raise ValueError(f"I don't understand “{' '.join(left)[:40]}” there")
        if not (days or intervals or clocks) or (intervals and half):
            raise ValueError("I can't tell when that is")
        if half == "night" and clocks and days != ["* * *"]:
            clocks = [times for times in clocks if min(times).hour >= 12]
            if not clocks:
                raise ValueError("after midnight it is the next day. Name that day, like “saturdays at 2am”")
        if not (clocks or intervals):
            self.questions.append("At what time of day?")
            usual = {"evening": [time(18), time(21)], "night": [time(23)], "morning": [time(9)]}
            clocks = [[each] for each in usual.get(half, USUAL_TIMES[2:3] if half else USUAL_TIMES)]
        readings = list(
            self._readings(days or (["* * *"] if intervals else self._unnamed_days()), intervals, clocks)
        )
        return Meaning(readings, " ".join(dict.fromkeys(self.questions)))

    def _readings(
        self, days: Sequence[str | date], intervals: list[str], clocks: list[list[time]]
    ) -> Iterator[Reading]:
        for day in days:
            if isinstance(day, str):
                yield from (f"{each} {day}" for each in intervals or filter(None, map(_fields, clocks)))
            elif intervals or len(clocks[0]) > 1:
                raise ValueError("a single date takes a single time of day")
            else:
                yield from (datetime.combine(day, each, self.now.tzinfo) for [each] in clocks)

    def _take(self, pattern: str) -> re.Match[str] | None:
        # The bar keeps the words on either side from being read as neighbours.
        if found := re.search(rf"(?<!\S)(?:{pattern})(?!\S)", self.text, re.ASCII):
            self.text = f"{self.text[: found.start()]}|{self.text[found.end() :]}"
        return found

    def _take_all(self, pattern: str) -> list[re.Match[str]]:
        return list(iter(lambda: self._take(pattern), None))

    def _intervals(self) -> list[str]:
        """The minute and hour fields of `every 2 hours from 9 to 17`."""
        if self._take("every half (?:an )?hour|half-hourly"):
            minutes = 30
        elif found := self._take(r"(?:every|each) (\d{1,4}|other)? ?(m|min|minute|h|hr|hour)s?"):
            count = 2 if found[1] == "other" else int(found[1] or 1)
            minutes = count * (60 if found[2][0] == "h" else 1)
        elif self._take("hourly|once (?:an|per) hour"):
            minutes = 60
        else:
            return []
        steps: Sequence[int] = [minutes]
        if minutes not in EVEN_MINUTES:
            self.questions.append("That doesn't divide an hour or a day evenly.")
            longer = bisect(EVEN_MINUTES, minutes)
            steps = EVEN_MINUTES[max(longer - 1, 0) : longer + 1]
        return [_every(step, hours) for hours in self._hours() for step in steps]

    def _hours(self) -> list[range]:
        if not (found := self._take(rf"(?:from |between )?({_CLOCK})(?:{_TO}| and )({_CLOCK})")):
            return [range(24)]
        starts, ends = _times_in_a_row([found[1], found[2]], "")
        if any(each.minute for each in (*starts, *ends)):
            raise ValueError("an interval starts and ends on the hour, like “every hour from 9 to 17”")
        spans = [range(start.hour, (end.hour or 24) + 1) for start in starts for end in ends]
        if not (spans := [each for each in spans if len(each) > 1]):
            raise ValueError("an interval must end later on the same day, like “every hour from 9 to 17”")
        self.questions += ["Morning or afternoon?"] * (len(spans) > 1)
        return spans

    def _half_of_day(self) -> str:
        if self._take("nightly"):
            self.text += " daily"
            return "night"
        if self._take("tonight"):
            self.text += " today"
            return "night"
        found = self._take("(every |each |in the |at )?(morning|afternoon|evening|night)(s)?")
        self.repeats = bool(found and (found[3] or found[1] in ("every ", "each ")))
        return found[2] if found else ""

    def _days(self, *, is_interval: bool) -> Sequence[str | date]:
        """Each is a date, or the day, month and weekday fields. Empty if it names none."""
        if found := self._take(r"(?:once )?(?:on )?(today|tomorrow|in (\d{1,3}) days?|\d{4}-\d\d-\d\d)"):
            if found[1][0].isdigit():
                return [_date(*map(int, found[1].split("-")))]
            return [self.now.date() + timedelta(days=int(found[2] or found[1] == "tomorrow"))]
        return self._in_year() or self._in_month() or self._in_week(is_interval) or self._by_period()

    def _in_year(self) -> Sequence[str | date]:
        day, year = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?", r"(?: (?P<year>\d{4}))?"
        month = f"(?P<month>{_MONTH})"
        if not (found := self._take(f"{month} {day}{year}") or self._take(f"{day} (?:of )?{month}{year}")):
            return []
        number = [each[:3] for each in MONTHS].index(found["month"][:3]) + 1
        if not found["year"] and self._take("(?:every|each)(?: year)?|yearly|annually"):
            return [f"{int(found['day'])} {number} *"]
        self._take("once")
        has_passed = (number, int(found["day"])) < (self.now.month, self.now.day)
        return [_date(int(found["year"] or self.now.year + has_passed), number, int(found["day"]))]

    def _in_month(self) -> Sequence[str]:
        for number, word in enumerate(NTH, 1):
            self.text = re.sub(rf"\b{word}\b", str(_ordinal(str(number))), self.text)
        if not re.search(rf"(?<!\S){_ORDINAL}(?!\S)", self.text):
            return []
        period = self._take(f"{_MONTHLY}|(?:every|each|once a) month|monthly")
        if found := self._take(rf"(?:every )?([1-4](?:st|nd|rd|th)|last) ({_DAY})"):
            if not period:
                self.questions.append("A schedule can't skip weeks. Is it once a month?")
            return [f"* * {_weekday(found[2])}" + ("l" if found[1] == "last" else f"#{found[1][0]}")]
        if self._take("(?:every )?last (?:weekday|working day|business day)"):
            return ["lw * *"]
        if not period and re.search(r"\bevery \S+ day\b", self.text):
            raise ValueError("a schedule can't skip days. Name its days, like “the 1st and 15th at 9”")
        if not (period or re.search(r"\bevery\b", self.text)):
            self.questions.append("Every month? For once, give its whole date.")
        days = [each[1] for each in self._take_all(f"(?:every )?({_ORDINAL})(?: day)?")]
        return [",".join("l" if each == "last" else str(int(each[:-2])) for each in days) + " * *"]

    def _in_week(self, is_interval: bool) -> Sequence[str | date]:
        days: set[int] = set()
        if self._take("weekdays?|(?:work|working|business|week) ?days?"):
            days |= {1, 2, 3, 4, 5}
        if self._take("weekends?"):
            days |= {6, 0}
        for span in self._take_all(f"(?:from )?({_DAY}){_TO}({_DAY})"):
            first, last = _weekday(span[1]), _weekday(span[2])
            days |= {(first + step) % 7 for step in range((last - first) % 7 + 1)}
        named = [each[0] for each in self._take_all(_DAY)]
        if not (days := days | set(map(_weekday, named))):
            return []
        weekly = f"* * {_listed(days)}"
        is_regular = self._take_all("(?:every|each)(?: week)?|weekly|once a week") or self.repeats
        if is_regular or is_interval or len(days) > 1 or named[0].endswith("days"):
            return [weekly]
        today = self.now.date()
        coming = today + timedelta(days=(min(days) - today.isoweekday()) % 7)
        after = coming + timedelta(days=7)
        if not (once := self._take("next|this|once")):
            self.questions.append("Every week, or once?")
            return [weekly, coming, after] if coming == today else [weekly, coming]
        if coming == today:
            return [after if once[0] == "next" else coming]
        if once[0] == "next" and coming.isocalendar().week == today.isocalendar().week:
            self.questions.append("This week's, or next week's?")
            return [coming, after]
        return [coming]

    def _by_period(self) -> Sequence[str]:
        if self._take("(?:every|each|once a) day|daily") or self.repeats:
            return ["* * *"]
        for pattern, days in (
            ("(?:every|each|once a) week|weekly", ["* * 1", "* * 5"]),
            ("(?:every|each|once a) month|monthly", ["1 * *", "l * *"]),
            ("every (?:quarter|3 months)|quarterly", ["1 1,4,7,10 *"]),
            ("(?:every|each|once a) year|yearly|annually", ["1 1 *"]),
        ):
            if self._take(pattern):
                self.questions.append("On which day?")
                return days
        return []

    def _unnamed_days(self) -> Sequence[str | date]:
        if not isinstance(self.days_so_far, str) or self.days_so_far == "* * *":
            return [self.days_so_far or "* * *"]
        self.questions.append("On the same days as before, or every day?")
        return [self.days_so_far, "* * *"]

    def _clocks(self, half: str, *, names_days: bool) -> list[list[time]]:
        """Each way to read its times of day."""
        if apart := self._take(r"\d\d? \d\d?(?: ?[ap]m)?"):
            raise ValueError(f"“{apart[0]}” needs a colon, or an “and”")
        if number := self._take(r"(?:on|the) \d[\d.]*|\d+(?= at \d)"):
            raise ValueError(f"“{number[0]}” may be a day or a time. Write a day like “the 15th” or “10 Dec”")
        has_days_between = names_days and re.search(rf"{_CLOCK} .*\|.* {_CLOCK}", self.text)
        named = [each[0] for each in self._take_all(_CLOCK)]
        if has_days_between and len(set(named)) > 1:
            raise ValueError(
                "a schedule has the same times on all its days, like “mon and fri at 9 and 17”. Or make two"
            )
        if len(named) > MOST_CLOCK_TIMES:
            raise ValueError(f"name at most {MOST_CLOCK_TIMES} times of day, or use a crontab expression")
        ways = (
            _times_in_a_row(named, half) if len(set(named)) > 1 else [_times_of(n, half) for n in named[:1]]
        )
        self.questions += ["Before or after noon?"] * any(len(each) > 1 for each in ways)
        if named == ["midnight"] and names_days:
            self.questions.append("The midnight that starts that day, or the one that ends it?")
            ways = [[time(0), time(23, 59)]]
        clocks = [list(each) for each in product(*ways)] if ways else []
        if clocks and not any(map(_fields, clocks)):
            raise ValueError("its times must share their minutes, like “9:30 and 17:30”. Or make two")
        return clocks


def _times_in_a_row(clocks: Sequence[str], half: str) -> list[list[time]]:
    """People list times in order, so the 8 may be the evening's in "8 and 10pm" and in "10am and 8"."""
    ways = [_times_of(each, half) for each in clocks]
    for at, (clock, times) in enumerate(zip(clocks, ways, strict=True)):
        if not half and re.fullmatch(r"(?:[789]|1[01])(?:[:.]\d\d)?", clock):
            later = times[0].replace(hour=times[0].hour + 12)
            if (at and times[0] <= max(ways[at - 1])) or (clocks[-1].endswith("pm") and later < ways[-1][0]):
                times.append(later)
    return ways


def _times_of(clock: str, half: str) -> list[time]:
    if not (found := re.fullmatch(r"(\d+)(?:[:.h](\d\d)(?::00)?|h)? ?([ap]m)?", clock)):
        return [time(0 if clock == "midnight" else 12)]
    hour, minute, suffix = int(found[1]), int(found[2] or 0), found[3]
    if minute > 59 or hour > 23 or (suffix and not 1 <= hour <= 12):
        raise ValueError(f"there is no time of day “{clock}”")
    if not suffix and half and 1 <= hour <= 12:
        if hour == 12 and half in ("morning", "evening"):
            raise ValueError("say noon or midnight")
        both = [time(hour % 12, minute), time(hour % 12 + 12, minute)]
        return [each for each in both if each.hour in _HOURS_OF[half]] or both
    if suffix:
        return [time(hour % 12 + 12 * (suffix == "pm"), minute)]
    is_unclear = hour <= LAST_UNCLEAR_HOUR and not clock.startswith("0") and "h" not in clock
    return [time(hour, minute), time(hour + 12, minute)] if is_unclear else [time(hour, minute)]


def _fields(times: Sequence[time]) -> str | None:
    """Crontab pairs every minute with every hour, so not every list of times has fields."""
    minutes, hours = {each.minute for each in times}, {each.hour for each in times}
    return f"{_listed(minutes)} {_listed(hours)}" if len(minutes) * len(hours) == len(set(times)) else None


def _every(minutes: int, hours: range) -> str:
    if minutes < 60:
        # Crontab can't take only the first minute of the last hour, so it stops before that.
        within = "*" if hours == range(24) else _listed(set(hours[:-1]))
        return f"*/{minutes} {within}"
    if hours == range(24):
        return {60: "0 *", 1440: "0 0"}.get(minutes, f"0 */{minutes // 60}")
    return f"0 {_listed({each % 24 for each in hours[:: minutes // 60]})}"


def _listed(numbers: set[int]) -> str:
    ordered = sorted(numbers)
    is_span = len(ordered) > 2 and ordered[-1] - ordered[0] == len(ordered) - 1
    return f"{ordered[0]}-{ordered[-1]}" if is_span else ",".join(map(str, ordered))


def _weekday(name: str) -> int:
    return [each[:3] for each in DAYS].index(name[:3])


def _date(year: int, month: int, day: int) -> date:
    try:
        return date(year, month, day)
    except ValueError:
        raise ValueError(f"there is no date {year}-{month:02}-{day:02}") from None


def phrase_for(cron: str) -> str:
    """Words that mean the same, or the expression itself where there are none."""
    minute, hour, day, month, weekday = cron.split()
    weekday = re.sub(_DAY, lambda name: str(_weekday(name[0])), weekday)
    if month != "*":
        return cron
    if weekday == "*":
        monthly = {"l": "last day", "lw": "last weekday"}.get(day) or _ordinal(day)
        days = "every day" if day == "*" else monthly and f"the {monthly} of the month"
    else:
        days = _weekdays_in_words(weekday) if day == "*" else None
    if days and minute.isdigit() and re.fullmatch(r"\d+(,\d+){0,3}", hour):
        times = (f"{int(each):02}:{int(minute):02}" for each in hour.split(","))
        return f"{days} at {' and '.join(times)}"
    often = {"0 *": "every hour"}
    often |= {f"*/{each} *": f"every {each} minutes" for each in (5, 6, 10, 12, 15, 20, 30)}
    often |= {f"0 */{each}": f"every {each} hours" for each in (2, 3, 4, 6, 8, 12)}
    if days and (interval := often.get(f"{minute} {hour}")):
        return interval if days == "every day" else f"{interval}, {days}"
    return cron


def _weekdays_in_words(weekday: str) -> str | None:
    if weekday == "1-5":
        return "every weekday"
    if found := re.fullmatch("([0-6])(?:#([1-4])|l)", weekday):
        nth = NTH[int(found[2]) - 1] if found[2] else "last"
        return f"the {nth} {DAYS[int(found[1])].title()} of the month"
    if re.fullmatch("[0-7](,[0-7])*", weekday):
        return "every " + " and ".join(DAYS[int(each) % 7].title() for each in weekday.split(","))
    return None


def _ordinal(day: str) -> str | None:
    if not day.isdigit():
        return None
    number = int(day)
    return f"{number}{'th' if 10 < number < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
