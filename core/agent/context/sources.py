"""Writes the summaries that a merged session starts from, one at a time, so that a restart loses none."""

from functools import partial

from core.agent.context.abridging import abridge
from core.agent.context.compaction import FRESH_SHARE
from core.agent.context.context import Context
from core.agent.context.summaries import Summariser
from core.agent.journal import Journal
from core.sessions.events import Noticed, RunEnded, SourceSession, SourcesNamed, SourceSummarised
from core.sessions.history import History, read_history

SUMMARY_SHARE, FILES_SHARE = 0.6, 0.15
"""Of what each source may take. The rest is for headings and the request."""
GONE = "That thread was deleted before it could be summarised."


async def summarise_sources(journal: Journal, summariser: Summariser, room: int) -> None:
    if not (named := journal.history.latest(SourcesNamed)):
        return
    for source in named.sources[len(journal.history.all(SourceSummarised)) :]:
        await journal.record(Noticed(text=f"Summarising “{source.title}”.", passing=True))
        await _summarise(journal, summariser, source, room * FRESH_SHARE / len(named.sources))


async def _summarise(
    journal: Journal, summariser: Summariser, source: SourceSession, allowance: float
) -> None:
    history = await journal.database.read(lambda tx: read_history(tx, source.session_id, source.through_seq))
    if not history.entries:
        await journal.record(SourceSummarised(source=source, text=GONE))
        return
    context = Context(history.entries)
    summary = await summariser.summarise(context.kept, context.passages, int(allowance * SUMMARY_SHARE))
    await journal.record(
        SourceSummarised(source=source, text=summary.text + _files(history, int(allowance * FILES_SHARE))),
        *([Noticed(text=summary.problem)] if summary.problem else []),
        also=[partial(summary.charge, run_id=journal.run.id)],
    )


def _files(history: History, allowance: int) -> str:
    paths = sorted({change.path for ended in history.all(RunEnded) for change in ended.changes})
    return f"\nFiles changed in that checkout, not in yours:\n{abridge(paths, allowance)}" if paths else ""
