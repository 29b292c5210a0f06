"""Times and zones as people type them. It is Wednesday, 1 May 2030, at noon UTC."""

from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from core.config.schedules import DAYS, Timing, checked_cron, zone_in_words
from core.errors import Refused
from core.schedules.times import Unclear, as_typed, read_timing

NOW = datetime.fromisoformat("2030-05-01T12:00Z").timestamp()


def readings(when, zone="", **more):
    """One for what is understood, and a list for a choice."""
    try:
        return read_timing(when, zone, NOW, **more)
    except Unclear as unclear:
        return list(unclear.choices)


def meaning(when, **more):
    found = readings(when, **more)
    shown = [each.cron or as_typed(each) for each in (found if isinstance(found, list) else [found])]
    return shown if isinstance(found, list) else shown[0]


def first_times(timing):
    return list(islice(timing.after(NOW), 20))


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("9am", "0 9 * * *"),
        ("every weekday at 9", "0 9 * * 1-5"),
        ("“0 9 * * Monday”", "0 9 * * mon"),
        ("0 9 * January Fri–Sun", "0 9 * jan fri-7"),
        ("Mondays 17:30", "30 17 * * 1"),
        ("Mon, Wed & Fri at 8.15 p.m.", "15 20 * * 1,3,5"),
        ("fri-mon 9h30", "30 9 * * 0,1,5,6"),
        ("weekends at 12am and 12pm", "0 0,12 * * 0,6"),
        ("every night at eleven", "0 23 * * *"),
        ("every 2 hours", "0 */2 * * *"),
        ("every 15 min on weekdays from 9 to 5", "*/15 9-16 * * 1-5"),
        ("first of the month at noon", "0 12 1 * *"),
        ("monthly on the 1st and 15th, 05:00", "0 5 1,15 * *"),
        ("last friday of the month 4pm", "0 16 * * 5l"),
        ("every 5 january at 9", "0 9 5 1 *"),
        ("tomorrow 3pm", "2030-05-02 15:00"),
        ("jan 5 at 9", "2031-01-05 09:00"),
        ("next monday at 9", "2030-05-06 09:00"),
        ("in 90 minutes", "2030-05-01 13:30"),
        ("first of the month", ["0 9 1 * *", "0 12 1 * *", "0 17 1 * *", "0 0 1 * *"]),
        ("every day at 5:30", ["30 5 * * *", "30 17 * * *"]),
        ("daily at 8 and 10pm", ["0 8,22 * * *", "0 20,22 * * *"]),
        ("daily at 9 and 5pm", "0 9,17 * * *"),
        ("mon at 9 and fri at 9", "0 9 * * 1,5"),
        ("8:30 and 10:30pm", ["30 8,22 * * *", "30 20,22 * * *"]),
        ("8pm and 9", ["0 9,20 * * *", "0 20,21 * * *"]),
        ("10am and 8", ["0 8,10 * * *", "0 10,20 * * *"]),
        ("every hour from 7 to 9pm", ["0 7-21 * * *", "0 19-21 * * *"]),
        ("every hour from 8 to 8", "0 8-20 * * *"),
        ("every night at 6", ["0 6 * * *", "0 18 * * *"]),
        ("tonight at 6", ["2030-05-01 18:00"]),
        ("every evening at 1", ["0 1 * * *", "0 13 * * *"]),
        ("monday 9am", ["0 9 * * 1", "2030-05-06 09:00"]),
        ("next friday 9am", ["2030-05-03 09:00", "2030-05-10 09:00"]),
        ("fridays at midnight", ["0 0 * * 5", "59 23 * * 5"]),
        ("every 45 minutes", ["*/30 * * * *", "0 * * * *"]),
        ("every second monday at 9", ["0 9 * * 1#2"]),
        ("on the 15th at 9", ["0 9 15 * *"]),
    ],
)
def test_a_time_is_understood_or_gets_a_choice(when, expected):
    assert meaning(when) == expected


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("every day except sunday at 9", "except"),
        ("every other monday at 9", "can't skip"),
        ("every 2nd day at 9", "can't skip"),
        ("3/4 at 9", "“3/4”"),
        ("monday 9am and friday 5pm", "same times on all"),
        ("at 9 on weekdays, at 11 on weekends", "same times on all"),
        ("on the 15 at 9", "a day or a time"),
        ("15 at 9am", "a day or a time"),
        ("on 10.12", "a day or a time"),
        ("daily at 9 15", "needs a colon"),
        ("0 9 mondays", "needs a colon"),
        ("9:00 and 17:30", "share their minutes"),
        ("13pm", "no time of day"),
        ("friday night at 2", "the next day"),
        ("every hour from 22 to 06", "same day"),
        ("feb 30 at 9", "no date"),
        ("9999-01-01 9am", "year"),
        ("0 0 9 * * 1-5", "five fields"),
        ("", "empty"),
        ("9am " * 60, "200 characters"),
    ],
)
def test_what_cannot_be_meant_is_refused_with_the_cause(when, cause):
    with pytest.raises(Refused, match=cause):
        readings(when)


@pytest.mark.parametrize(
    ("zone", "in_utc"),
    [
        ("PST", "16:00"),
        ("est", "13:00"),
        ("UTC+2", "07:00"),
        ("gmt − 3", "12:00"),
        ("UTC+05:30", "03:30"),
        ("berlin", "07:00"),
        ("Sao Paulo time", "12:00"),
        ("São_Paulo", "12:00"),
        ("Japan", "00:00"),
        ("Georgia", ["13:00", "05:00"]),
        ("west", ["16:00", "08:00"]),
        ("IST", ["03:30", "06:00", "08:00"]),
        ("MST", ["15:00", "16:00"]),
        ("Etc/GMT+2", ["11:00", "07:00"]),
    ],
)
def test_a_zone_gives_the_hour_that_was_meant_in_its_field_or_after_the_time(zone, in_utc):
    found = readings("9am", zone)
    hours = [
        Timing("UTC").time_in_words(next(each.after(NOW)))[-5:]
        for each in (found if isinstance(found, list) else [found])
    ]

    assert (hours if isinstance(found, list) else hours[0]) == in_utc
    assert readings(f"9am {zone}", "Asia/Tokyo") == found


def test_a_zone_is_never_guessed():
    assert readings("9am", "Berln") == [Timing("Europe/Berlin", "0 9 * * *")]
    assert readings("9am", own="Asia/Manila").timezone == "Asia/Manila"
    assert [each.timezone for each in readings("9am", "PST", own="Asia/Manila")][1] == "Asia/Manila"
    for unknown in ("PSX", "UTC+15", "../etc/passwd", "localtime"):
        with pytest.raises(Refused, match="Name a large city"):
            readings("9am", unknown)


def test_an_edit_keeps_what_it_does_not_name():
    weekdays, once = Timing("EST", "0 9 * * 1-5"), readings("tomorrow 3pm", "Berlin")

    assert readings("", "EST", before=weekdays) == weekdays
    assert readings("10am", before=weekdays) == [Timing("EST", "0 10 * * 1-5"), Timing("EST", "0 10 * * *")]
    assert meaning("hourly", before=weekdays) == "0 * * * *"
    assert [meaning(each, before=once) for each in ("4pm", "nine", "9 o'clock", "daily at 9")] == [
        "2030-05-02 16:00",
        *["2030-05-02 09:00"] * 2,
        "0 9 * * *",
    ]
    assert readings("", "Tokyo", before=once).once_at == once.once_at - 7 * 3600


@st.composite
def typed_clocks(draw):
    hour, minute = draw(st.integers(0, 23)), draw(st.sampled_from([0, 5, 30]))
    half, minutes = "am" if hour < 12 else "pm", f":{minute:02}" * bool(minute)
    ways = [f"{hour:02}:{minute:02}", f"{hour}{minutes}", f"{hour}h{minute:02}", f"{hour}.{minute:02}"]
    ways += [f"{hour % 12 or 12}{minutes}{end}" for end in (half, f" {half.upper()}", f" {half[0]}.m.")]
    return hour, minute, draw(st.sampled_from(ways))


@seed(23)
@settings(max_examples=150, deadline=None)
@given(
    typed_clocks(),
    st.sets(st.integers(0, 6), min_size=1, max_size=4),
    st.sampled_from([str.title, lambda day: day[:3], lambda day: f"{day}s"]),
    st.sampled_from([", ", " and ", "/"]),
    st.sampled_from(["every {0} at {1} {2}", "{1} every {0} ({2})", "weekly on {0}, {1} {2}"]),
    st.integers(-11, 12),
)
def test_whatever_is_read_fires_when_it_was_meant_to(clock, days, spell, between, order, offset):
    hour, minute, typed = clock
    when = order.format(between.join(spell(DAYS[each]) for each in days), typed, f"UTC{offset:+}")
    moments = (datetime(2030, 5, day, hour, minute) for day in range(5, 12))
    meant = {each - timedelta(hours=offset) for each in moments if each.isoweekday() % 7 in days}
    sunday = datetime.fromisoformat(f"2030-05-05T00:00{offset:+03}:00").timestamp() - 1

    found = readings(when)
    assert meant in [
        {Timing("UTC").local(at).replace(tzinfo=None) for at in islice(each.after(sunday), len(days))}
        for each in (found if isinstance(found, list) else [found])
    ]


WORDS = """every each other at on the of and to from next last first 2nd 31st month day week weekday hours min
    monday fri sat-sun jan feb tomorrow tonight morning night noon midnight daily hourly monthly once in
    0 1 5 9 12 17 45 9am 5:30 2030-05-03 2031 * */5 1-5 IST berlin UTC+2 - , | ( ٣ ² \0"""


@seed(23)
@settings(max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=5).map(" ".join), st.booleans())
def test_any_text_is_refused_or_gives_times_that_read_back_as_themselves(when, is_edit):
    found = []
    with suppress(Refused):
        found = readings(when, before=Timing("Asia/Tokyo", once_at=NOW + 86400) if is_edit else None)
    for each in found if isinstance(found, list) else [found]:
        assert each.in_words()
        again = readings(as_typed(each), zone_in_words(each.timezone), before=Timing("UTC", "0 9 * * 1"))
        assert first_times(again) == first_times(each)


@pytest.mark.parametrize(
    "days", ["* * *", "* * 1-5", "* * sun,7", "2 * *", "l * *", "lw * *", "* * 2#3", "1 * 1"]
)
def test_a_stored_expression_is_shown_in_words_that_mean_the_same(days):
    for times in ("0 5", "30 0,12", "0 0", "*/15 *", "0 */2", "0 */5"):
        timing = Timing("UTC", checked_cron(f"{times} {days}"))
        assert first_times(readings(as_typed(timing))) == first_times(timing), timing
