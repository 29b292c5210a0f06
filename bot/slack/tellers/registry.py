"""Every teller hears every event, in this order."""

from bot.slack.tellers import (
    artifacts,
    cards,
    changed_tests,
    checks,
    marks,
    news,
    outputs,
    pictures,
    progress,
    pulls,
    relays,
    results,
    roots,
    setups,
    subagents,
)

TELLERS = (
    relays.tell,
    checks.tell,
    results.tell,
    changed_tests.tell,
    pictures.tell,
    setups.tell,
    progress.tell,
    subagents.tell,
    marks.tell,
    cards.tell,
    news.tell,
    outputs.tell,
    artifacts.tell,
    pulls.tell,
    roots.tell,
)
# Called once after a batch, because only the latest state is worth a call to Slack.
STATE_SHOWERS = (progress.show_state, marks.show_state)
