"""Every teller hears every event, in this order."""

from bot.slack.tellers import cards, checks, marks, news, outputs, progress, results

TELLERS = (checks.tell, results.tell, progress.tell, marks.tell, cards.tell, news.tell, outputs.tell)
# Called once after a batch, because only the latest state is worth a call to Slack.
STATE_SHOWERS = (progress.show_state, marks.show_state)
