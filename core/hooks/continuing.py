"""Hands a failed CI run or a comment to the session that pushed the pull request."""

from core.hooks.github import Comment, FailedRun, Feedback
from core.hooks.hook import Hook, Result, Wanted
from core.policy.actors import ActorKind
from core.sessions import log
from core.sessions.events import MessageReceived, Noticed, Pushed
from core.sessions.verbs.conversation import Conversation
from storage.automation import hooks
from storage.automation.hooks import Outcome
from storage.database import Transaction
from storage.work import events, runs, sessions

MOST_CI_ROUNDS = 3
MOST_COMMENTS = 30
_COMMENT = "comment"
_CI_HELD = (
    f"CI failed again. I've tried {MOST_CI_ROUNDS} times, so I'm leaving it until someone replies here."
)
_COMMENTS_HELD = (
    f"I've taken {MOST_COMMENTS} comments from the pull request, and take no more until someone replies here."
)


def carry_on(
    tx: Transaction, conversation: Conversation, hook: Hook, feedback: Feedback, wanted: Wanted
) -> Result:
    if not (session_id := _pusher(tx, hook.project, feedback)):
        return Result(
            Outcome.IGNORED, "It is not about a pull request or a latest commit that a session pushed."
        )
    topic = feedback.commit if isinstance(feedback, FailedRun) else _COMMENT
    is_comment, since = topic == _COMMENT, _last_heard_a_person(tx, session_id)
    earlier = hooks.of_session(tx, session_id, [Outcome.CONTINUED, Outcome.HELD])
    if not is_comment and any(each.topic == topic for each in earlier):
        return Result(Outcome.IGNORED, "The session already knows that this commit fails.")
    alike = [each for each in earlier if each.received_at > since and (each.topic == _COMMENT) == is_comment]
    most, held = (MOST_COMMENTS, _COMMENTS_HELD) if is_comment else (MOST_CI_ROUNDS, _CI_HELD)
    if len(alike) > most:
        return Result(Outcome.IGNORED, "The session waits for a person's reply.")
    if len(alike) == most:
        log.append(tx, session_id, None, Noticed(text=held))
        return Result(Outcome.HELD, "The session waits for a person's reply.", session_id, topic=topic)
    news = (
        f"A comment came on #{feedback.number}"
        if isinstance(feedback, Comment)
        else f"CI failed on {topic[:10]}"
    )
    log.append(tx, session_id, None, Noticed(text=f"{news}, so I'm looking into it."))
    conversation.submit(tx, session_id, hook.message(wanted), predates_card=True)
    run = runs.active(tx, session_id)
    return Result(Outcome.CONTINUED, "", session_id, run.id if run else None, topic)


def _pusher(tx: Transaction, project: str, feedback: Feedback) -> str | None:
    """The session that last pushed there."""
    clue = feedback.branch if isinstance(feedback, FailedRun) else f'"number":{feedback.number},'
    for row in hooks.pushes(tx, project, clue) if clue.isprintable() else ():
        pushed = Pushed.model_validate_json(row.data)
        to = pushed.destination
        match feedback:
            case FailedRun() if (to.branch, to.fork and to.fork.lower()) == (feedback.branch, feedback.fork):
                if pushed.commit != feedback.commit:
                    return None
            case Comment() if to.number == feedback.number:
                pass
            case _:
                continue
        return sessions.get(tx, row.session_id).parent_id or row.session_id
    return None


def _last_heard_a_person(tx: Transaction, session_id: str) -> float:
    for row in reversed(events.after(tx, session_id, 0, kind="message")):
        if MessageReceived.model_validate_json(row.data).actor.standing is not ActorKind.AUTOMATION:
            return row.at
    return 0
