"""Time zones as people type them: `berlin`, `India`, `PST`, `UTC+2`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo, available_timezones

MOST_SUGGESTED = 3
LIKENESS = 0.8
# Whoever types PST in July means the clocks of California, so these are places and not offsets.
# A name that is listed for several places gets a choice.
_OTHER_NAMES = {
    "UTC": "utc, gmt, z, zulu",
    "America/New_York": "et, est, edt, eastern, boston, nyc, washington dc, georgia, us, usa",
    "America/Chicago": "ct, cst, cdt, central, austin, dallas, us, usa",
    "America/Denver": "mt, mst, mdt, mountain, us, usa",
    "America/Phoenix": "mst, arizona",
    "America/Los_Angeles": "pt, pst, pdt, pacific, west, california, san francisco, seattle, us, usa",
    "America/Anchorage": "akst, akdt, alaska",
    "Pacific/Honolulu": "hst, hawaii",
    "America/Halifax": "ast, adt, atlantic",
    "America/Puerto_Rico": "ast",
    "America/Mexico_City": "cst",
    "America/Sao_Paulo": "brt",
    "Europe/London": "bst, uk, britain, england, united kingdom",
    "Europe/Lisbon": "wet, west",
    "Europe/Berlin": "cet, cest, mez, mesz, central european, munich",
    "Europe/Athens": "eet, eest, eastern european",
    "Europe/Moscow": "msk",
    "Africa/Lagos": "wat",
    "Africa/Johannesburg": "sast",
    "Africa/Nairobi": "eat",
    "Asia/Riyadh": "ast",
    "Asia/Dubai": "gst",
    "Asia/Tbilisi": "georgia",
    "Asia/Karachi": "pkt",
    "Asia/Kolkata": "ist, bangalore, bengaluru, calcutta, delhi, new delhi, mumbai",
    "Asia/Jerusalem": "ist, idt, tel aviv",
    "Europe/Dublin": "ist",
    "Asia/Dhaka": "bst",
    "Asia/Jakarta": "wib",
    "Asia/Singapore": "sgt",
    "Asia/Hong_Kong": "hkt",
    "Asia/Shanghai": "cst, beijing, china",
    "Asia/Manila": "pht",
    "Asia/Seoul": "kst",
    "Asia/Tokyo": "jst",
    "Australia/Perth": "awst",
    "Australia/Adelaide": "acst, acdt",
    "Australia/Darwin": "acst",
    "Australia/Sydney": "aet, aest, aedt",
    "Australia/Brisbane": "aest",
    "Pacific/Auckland": "nzst, nzdt, nzt",
}
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-]) ?([0-9]{1,2})(?:[:.]?(00|30|45))?")


def zones_called(text: str, own: str = "UTC") -> list[str]:
    """All that it can mean, one for each way of setting the clocks. `own` is the zone of whoever typed it."""
    if text == own:
        return [own]
    name = re.sub(r"(?: standard| daylight| summer)? time$", "", _plain(text))
    if offset := _OFFSET.fullmatch(name):
        minutes = int(offset[2]) * 60 + int(offset[3] or 0)
        return _at_offset(-minutes if offset[1] == "-" else minutes)
    if reversed_offset := re.fullmatch(r"etc/gmt([+-][0-9]{1,2})", name):
        minutes = int(reversed_offset[1]) * 60
        return _distinct([*_at_offset(-minutes), *_at_offset(minutes)])
    found = _places().get(name) or [zone for zone in [_database_names().get(name)] if zone]
    # In Manila, PST is Philippine Standard Time.
    is_own = found and name in (str(each.tzname()).lower() for each in _seasons(own))
    return _distinct([*found, own] if is_own else found)


def is_database_name(text: str) -> bool:
    return _database_names().get(_plain(text)) == text


def zones_like(text: str) -> list[str]:
    """For a misspelt name. Never by an abbreviation, where one letter makes another hour."""
    names = [name for name in (*_places(), *_database_names()) if len(name) > 4 and "gmt" not in name]
    near = get_close_matches(_plain(text), names, MOST_SUGGESTED, LIKENESS)
    return _distinct(zone for name in near for zone in zones_called(name))


def _plain(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", re.sub("[−–]", "-", text).replace("_", " "))
    return " ".join("".join(each for each in decomposed if not unicodedata.combining(each)).lower().split())


def _at_offset(minutes: int) -> list[str]:
    if minutes % 60 == 0:
        # The database counts these the other way round: Etc/GMT-2 is two hours ahead of UTC.
        name = f"Etc/GMT{-minutes // 60:+}" if minutes else "UTC"
        return [name] if name.lower() in _database_names() else []
    zones, wanted = [*_OTHER_NAMES, *(zone for _, zone in _table("zone.tab", 2))], timedelta(minutes=minutes)
    fitting = _distinct(zone for zone in zones if wanted in _offsets(zone))
    return [zone for zone in fitting if len(set(_offsets(zone))) == 1] or fitting


def _seasons(zone: str) -> list[datetime]:
    year = datetime.now(UTC).year
    return [datetime(year, month, 15, tzinfo=ZoneInfo(zone)) for month in (1, 7)]


def _offsets(zone: str) -> tuple[timedelta | None, ...]:
    return tuple(each.utcoffset() for each in _seasons(zone))


def _distinct(zones: Iterable[str]) -> list[str]:
    first: dict[object, str] = {}
    for zone in zones:
        first.setdefault(_offsets(zone), zone)
    return list(first.values())


@cache
def _database_names() -> dict[str, str]:
    return {_plain(zone): zone for zone in available_timezones() - {"localtime", "Factory"}}


@cache
def _places() -> dict[str, list[str]]:
    countries, places, others = dict(_table("iso3166.tab", 1)), defaultdict(list), defaultdict(list)
    # The best known first, since the first of those with the same clocks stands for them all.
    for code, zone in sorted(_table("zone.tab", 2), key=lambda row: row[1] not in _OTHER_NAMES):
        for name in (zone.rpartition("/")[2], countries[code]):
            places[_plain(name)].append(zone)
    for zone, names in _OTHER_NAMES.items():
        for name in names.split(", "):
            others[name].append(zone)
    return {**places, **others}


@cache
def _table(name: str, column: int) -> list[tuple[str, str]]:
    """A country's code, and one other column."""
    lines = files("tzdata.zoneinfo").joinpath(name).read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if line and not line.startswith("#"))
    return [(row[0], row[column]) for row in rows]
