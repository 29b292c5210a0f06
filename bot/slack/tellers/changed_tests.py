"""Edits the results that ask about changed tests, as people accept them."""

from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Post, parse_parcel
from bot.slack.tellers.narration import Narration
from bot.slack.tellers.results import result_key
from bot.slack.views import changed_tests
from core.sessions.events import ChangedTestsAccepted, ChangedTestsVoted
from core.sessions.log import Entry
from core.sessions.verbs.changed_tests import reviews
from core.sessions.verdicts import ChangedTests
from storage.chat import outbox


def tell(narration: Narration, entry: Entry) -> None:
    match entry.event:
        case ChangedTestsVoted(changes_id=subject) | ChangedTestsAccepted(changes=ChangedTests(id=subject)):
            review = reviews(narration.tx, narration.session.id)[subject]
            for run_id in review.run_ids:
                row = outbox.find(narration.tx, result_key(run_id))
                if row and isinstance(post := parse_parcel(row.payload), Post):
                    content = changed_tests.updated(post.content, review, run_id)
                    parcels.put(narration.tx, row.key, post.model_copy(update={"content": content}))
