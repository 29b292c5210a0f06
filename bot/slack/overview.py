"""One person's sessions, waits and usage, for `status`, `cost` and the Home tab."""

from dataclasses import dataclass

from core.agent.budget import DAY_SECONDS, start_of_day
from core.policy.actors import Actor
from core.sessions import family
from core.sessions.needs import Need, parse_need
from core.sessions.run_verdicts import headline_of
from core.sessions.verbs.decisions import Decisions
from storage.chat import threads
from storage.chat.threads import Thread
from storage.database import Transaction
from storage.work import runs, sessions, usage, waits
from storage.work.runs import Run
from storage.work.sessions import Session
from storage.work.usage import Totals

MOST_SESSIONS = 10
MOST_WAITS = 20
MOST_WAITS_SEARCHED = 500
USAGE_DAYS = 30


@dataclass(frozen=True)
class Listed:
    session: Session
    thread: Thread
    run: Run | None
    need: Need | None = None
    needs_a_person: bool = True
    headline: str | None = None


def own_sessions(tx: Transaction, user: str) -> list[Listed]:
    return [
        Listed(
            session,
            thread,
            run,
            needs_a_person=bool(run and family.needs_a_person(tx, run)),
            headline=headline_of(tx, run),
        )
        for session in sessions.recent(tx, user, MOST_SESSIONS)
        if (thread := threads.of_session(tx, session.id))
        for run in [runs.latest(tx, session.id)]
    ]


def waiting_for(tx: Transaction, decisions: Decisions, actor: Actor) -> list[Listed]:
    mine = [
        wait
        for wait in waits.newest_pending(tx, MOST_WAITS_SEARCHED)
        if decisions.may_decide(tx, wait, actor)
    ]
    return [
        Listed(session, thread, runs.get(tx, wait.run_id), parse_need(wait.need))
        for wait in mine[:MOST_WAITS]
        if (session := family.root_session(tx, sessions.get(tx, wait.session_id)))
        and (thread := threads.of_session(tx, session.id))
    ]


def own_usage(tx: Transaction, user: str) -> dict[str, Totals]:
    return {
        "You, today (UTC)": usage.totals(tx, since=start_of_day(tx.now), actor=user),
        f"You, in the last {USAGE_DAYS} days": usage.totals(
            tx, since=tx.now - USAGE_DAYS * DAY_SECONDS, actor=user
        ),
    }
