"""/v1/approvals, which holds spent budgets too, and /v1/questions."""

from collections.abc import Collection, Sequence

from bot.api import payloads
from bot.api.describing import describe_wait
from bot.api.inputs import Answer, Decision, WaitListing
from bot.api.payloads import Page
from bot.api.problems import Problem
from bot.api.rest.call import Call, unseen
from bot.api.rest.operations import Operations
from bot.slack.text.inbound import straighten
from core.errors import Refused
from storage import listings
from storage.database import Transaction
from storage.work import waits

_KINDS = {"approval": ("approval", "budget"), "question": ("question",)}

operation = Operations()


@operation("GET /v1/approvals")
async def list_approvals(call: Call, query: WaitListing) -> Page[payloads.Wait]:
    """List approvals and spent budgets, newest first."""
    return await _list(call, query, _KINDS["approval"])


@operation("GET /v1/approvals/{id}")
async def get_approval(call: Call) -> payloads.Wait:
    """Get an approval."""
    return await call.database.read(lambda tx: _find(tx, call, "approval"))


@operation("POST /v1/approvals/{id}")
async def decide(call: Call, body: Decision) -> payloads.Wait:
    """Approve or deny a step, or approve one more budget.

    It stays pending while it needs more approvals. 409 once it is settled.
    """

    def settle(tx: Transaction) -> payloads.Wait:
        wait = _pending(tx, call, "approval")
        if body.decision == "approve":
            call.verbs.decisions.approve(tx, wait.id, call.actor, grant=body.for_session)
        elif wait.kind == "budget":
            raise Refused(f"A budget can't be denied. POST /v1/runs/{wait.run_id}/cancel ends the run.")
        else:
            call.verbs.decisions.deny(tx, wait.id, call.actor, (body.reason or "").strip())
        return _find(tx, call, "approval")

    return await call.decide(settle)


@operation("GET /v1/questions")
async def list_questions(call: Call, query: WaitListing) -> Page[payloads.Wait]:
    """List the agent's questions, newest first."""
    return await _list(call, query, _KINDS["question"])


@operation("GET /v1/questions/{id}")
async def get_question(call: Call) -> payloads.Wait:
    """Get a question."""
    return await call.database.read(lambda tx: _find(tx, call, "question"))


@operation("POST /v1/questions/{id}")
async def answer(call: Call, body: Answer) -> payloads.Wait:
    """Answer a question, in your own words or with its options.

    409 once it is settled.
    """

    def settle(tx: Transaction) -> payloads.Wait:
        wait = _pending(tx, call, "question")
        if body.text:
            call.verbs.decisions.answer_in_words(tx, wait.id, call.actor, body.text)
        else:
            call.verbs.decisions.answer(tx, wait.id, call.actor, _positions(wait, body.options or ()))
        return _find(tx, call, "question")

    return await call.database.write(settle)


async def _list(call: Call, query: WaitListing, kinds: Collection[str]) -> Page[payloads.Wait]:
    rows = await call.database.read(lambda tx: listings.waits(tx, call.window(query), kinds))
    return Page[payloads.Wait](items=list(filter(None, map(describe_wait, rows.items))), next=rows.next)


def _find(tx: Transaction, call: Call, noun: str) -> payloads.Wait:
    if not (wait := describe_wait(call.seen(tx, noun, waits.find(tx, call.id)))):
        raise unseen(noun)
    if wait.kind not in _KINDS[noun]:
        other = "questions" if noun == "approval" else "approvals"
        raise Problem(404, f"That is no {noun}. It is at /v1/{other}/{wait.id}.")
    return wait


def _pending(tx: Transaction, call: Call, noun: str) -> payloads.Wait:
    wait = _find(tx, call, noun)
    if wait.status != "pending" or wait.expires_at.timestamp() <= tx.now:
        outcome = "expired" if wait.status in ("pending", "expired") else f"been {wait.status}"
        raise Refused(f"That {noun} has already {outcome}, so this changed nothing.")
    return wait


def _positions(question: payloads.Wait, chosen: Sequence[str]) -> list[int]:
    offered = [_plain(option) for option in question.options]
    if unknown := [each for each in chosen if _plain(each) not in offered]:
        known = f"The options are: {'; '.join(question.options)}." if offered else "Answer with text."
        raise Problem(400, f"{unknown[0][:60]!r} isn't one of its options. {known}")
    if len(chosen) > 1 and not question.multiple:
        raise Problem(400, "This question takes only one option.")
    return [
        question.options.index(each) if each in question.options else offered.index(_plain(each))
        for each in chosen
    ]


def _plain(option: str) -> str:
    return straighten(option).strip().casefold()
