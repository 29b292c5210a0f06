"""Numbers, times and people in words."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from bot import phrases
from bot.slack.views.blocks import safe
from core.policy.actors import Actor
from core.policy.grants import Grant
from core.sessions.needs import Spending

MOST_NAMED = 15


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def money(usd: float) -> str:
    return "under $0.01" if 0 < usd < 0.005 else f"${usd:,.2f}"


def duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def spent(spending: Spending) -> str:
    steps = [count(spending.steps, "step")] if spending.steps else []
    cost = [money(spending.usd)] if spending.usd else []
    return " · ".join([*steps, duration(spending.seconds), *cost])


def moment(at: float) -> str:
    """Slack shows it in each reader's own time zone."""
    in_utc = f"{datetime.fromtimestamp(at, UTC):%d %b %H:%M} UTC"
    return f"<!date^{at:.0f}^{{date_short_pretty}} at {{time}}|{in_utc}>"


def is_person(actor_id: str) -> bool:
    return actor_id.startswith(("U", "W"))


def mention(slack_id: str) -> str:
    return f"<!subteam^{slack_id}>" if slack_id.startswith("S") else f"<@{slack_id}>"


def listing(items: Sequence[str], conjunction: str = "and") -> str:
    if len(items) > MOST_NAMED:
        items = [*items[:MOST_NAMED], count(len(items) - MOST_NAMED, "other")]
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def names(actors: Iterable[Actor]) -> str:
    return listing([safe(actor.name, 30) for actor in actors])


def covered(grant: Grant) -> str:
    return phrases.covered(grant, lambda text: safe(text, 300 if grant.host else 80))
