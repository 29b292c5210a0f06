from datetime import datetime
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.config.schedules import Timing, checked_cron, checked_zone


def times(cron, zone, after):
    timing = Timing(zone, checked_cron(cron))
    following = islice(timing.after(datetime.fromisoformat(after).timestamp()), 3)
    return " ".join(f"{timing.local(each):%a%d/%H:%M%z}" for each in following)


@pytest.mark.parametrize(
    ("cron", "zone", "after", "expected"),
    [
        ("0 6 * * 1", "UTC", "2030-05-01T00:00Z", "Mon06/06:00+0000 Mon13/06:00+0000 Mon20/06:00+0000"),
        ("0 6 * * 6-7", "UTC", "2030-05-01T00:00Z", "Sat04/06:00+0000 Sun05/06:00+0000 Sat11/06:00+0000"),
        ("0 6 2 * Tue", "UTC", "2030-05-01T00:00Z", "Thu02/06:00+0000 Tue07/06:00+0000 Tue14/06:00+0000"),
        ("@Daily", "Asia/Tokyo", "2030-05-01T00:00Z", "Thu02/00:00+0900 Fri03/00:00+0900 Sat04/00:00+0900"),
        (
            "10 2 * * *",
            "Europe/Paris",
            "2030-03-30T12:00Z",
            "Sun31/03:00+0200 Mon01/02:10+0200 Tue02/02:10+0200",
        ),
        (
            "10 2 * * *",
            "Europe/Paris",
            "2030-10-26T12:00Z",
            "Sun27/02:10+0200 Mon28/02:10+0100 Tue29/02:10+0100",
        ),
        (
            "10 2 * * *",
            "Europe/Paris",
            "2030-10-27T01:05Z",
            "Mon28/02:10+0100 Tue29/02:10+0100 Wed30/02:10+0100",
        ),
    ],
)
def test_crontabs_own_semantics(cron, zone, after, expected):
    assert times(cron, zone, after) == expected


@given(
    st.sampled_from(["10 2 * * *", "*/20 * * * *", "0 1-3 * * *", "@weekly"]),
    st.sampled_from(["2030-03-31T01:00Z", "2030-10-27T01:00Z"]),
    st.integers(-7200, 7200),
)
def test_the_latest_time_and_the_next_lie_either_side_of_any_moment_with_none_between(cron, change, offset):
    timing, moment = (
        Timing("Europe/Paris", checked_cron(cron)),
        datetime.fromisoformat(change).timestamp() + offset,
    )
    latest, following = timing.latest_within(moment - 8 * 86400, moment), next(timing.after(moment))

    assert latest <= moment < following
    assert next(timing.after(latest)) == following


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("0 9 * *", "five fields"),
        ("0 25 * * *", "bad hour"),
        ("0 0 30 2 *", "bad day"),
        ("@reboot", "@daily"),
    ],
)
def test_a_bad_expression_is_named(cron, cause):
    with pytest.raises(ValueError, match=cause):
        checked_cron(cron)


def test_zones_are_found_however_they_are_typed():
    assert checked_zone("america/sao paulo") == "America/Sao_Paulo"
    with pytest.raises(ValueError, match="did you mean Europe/Berlin"):
        checked_zone("Europe/Berln")
    for other_hour_if_spelt_alike in ("PST", "UTC+2"):
        with pytest.raises(ValueError, match="name a place"):
            checked_zone(other_hour_if_spelt_alike)
