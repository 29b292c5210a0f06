"""Finds the one presenter of each event. An event that has none isn't shown."""

from dataclasses import replace

import structlog

from bot.chat.message import notice
from bot.chat.present import artifacts, cards, cleanup, false_alarms, news, results, setups
from bot.chat.present.presenter import Presenter, Shown, ThreadContext
from core.sessions.log import Entry
from storage.database import DatabaseError

_MODULES = (artifacts, cards, cleanup, false_alarms, news, results, setups)
PRESENTERS = [each for module in _MODULES for each in vars(module).values() if isinstance(each, Presenter)]
_BY_EVENT = {event: presenter for presenter in PRESENTERS for event in presenter.events}

logger = structlog.get_logger()


def present(entry: Entry, context: ThreadContext) -> list[Shown]:
    key = f"event/{context.session.id}/{entry.seq}"
    if not (presenter := _BY_EVENT.get(type(entry.event))):
        return []
    try:
        presented = presenter.run(entry.event, entry, context)
        shown = [presented] if isinstance(presented, Shown) else list(presented or ())
    except DatabaseError:
        raise
    except Exception:
        # It would fail the same way every time, and hold up all that follows.
        logger.exception("An event could not be shown", session=context.session.id, seq=entry.seq)
        return [unshown(key)]
    return [replace(each, key=each.key or key) for each in shown]


def unshown(key: str) -> Shown:
    text = "Something happened here that I couldn't show. The service's log has the details."
    return Shown(notice(text), f"{key}/unshown")
