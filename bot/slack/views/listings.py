"""One-line summaries of sessions and usage."""

from collections.abc import Mapping

from bot.slack.installation import Installation
from bot.slack.overview import Listed
from bot.slack.views import blocks, cards, wording
from storage.work.runs import Run, RunStatus
from storage.work.usage import Totals

_STATES = {
    RunStatus.QUEUED: "Queued",
    RunStatus.RUNNING: "Working",
    RunStatus.WAITING: "Waiting for a person",
    RunStatus.DONE: "Done",
    RunStatus.FAILED: "Failed",
    RunStatus.CANCELLED: "Stopped",
}


def state(run: Run | None, needs_a_person: bool, headline: str | None) -> str:
    if run and run.status == RunStatus.WAITING and not needs_a_person:
        return "Waiting for sub-agents"
    if run and run.status == RunStatus.DONE and headline:
        return headline
    return _STATES[RunStatus(run.status)] if run else "Not started"


def session_line(me: Installation, listed: Listed) -> str:
    session, link = listed.session, me.link(listed.thread.channel, listed.thread.ts)
    detail = (
        blocks.safe(cards.subject(listed.need), 200)
        if listed.need
        else state(listed.run, listed.needs_a_person, listed.headline)
    )
    title = blocks.safe(session.title) or "Untitled"
    return f"<{link}|{title}>\n{session.project} · {wording.moment(session.active_at)} · {detail}"


def usage_lines(totals: Mapping[str, Totals]) -> str:
    return "\n".join(f"*{label}:* {_usage(each)}" for label, each in totals.items())


def _usage(totals: Totals) -> str:
    if not totals.calls:
        return "nothing"
    cached = totals.cached_tokens / totals.input_tokens if totals.input_tokens else 0
    tokens = f"{totals.input_tokens:,} tokens in ({cached:.0%} from cache), {totals.output_tokens:,} out"
    if not totals.priced_calls:
        return f"{tokens}; the model has no known price"
    unpriced = totals.calls - totals.priced_calls
    return f"{wording.money(totals.usd)}, {tokens}" + (
        f"; {wording.count(unpriced, 'call')} had no price" if unpriced else ""
    )
