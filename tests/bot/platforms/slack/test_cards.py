"""Cards as people read them. After a deliberate change, replace cards.txt with the text in the failure."""

from pathlib import Path

from bot.chat.present import cards
from bot.chat.present.presenter import PendingCard
from bot.platforms.slack.blocks import render
from bot.platforms.slack.directory import is_group
from core.policy.actors import Actor
from core.policy.approvals import ApprovalRequirement
from core.policy.effects import Effect, Intent
from core.policy.grants import Grant
from core.sessions.events import WaitOpened, WaitSettled
from core.sessions.needs import Approval, MoreBudget, Question, Spending
from storage.work.waits import WaitStatus
from tests.standins.slack.blocks import accept_blocks
from tests.standins.slack.objects import Message

BOB = Actor(id="UBOB", name="Bob")
ANYONE = ApprovalRequirement(reason="commands ask in edit mode", approvers=None, any_user=True)
TWO_OPS = ApprovalRequirement(
    reason="the rule for the bash tool asks", approvers=("SOPS", "UALICE"), approvals=2, self_approval=False
)


def command(demand, **rest):
    intent = Intent("bash", Effect.COMMAND, command="pytest -q")
    return Approval(
        call_id="c",
        intent=intent,
        title="Run pytest -q",
        preview="pytest -q",
        basis="",
        demands=(demand,),
        **rest,
    )


NEEDS = [
    (command(ANYONE, grantable=(Grant(effect=Effect.COMMAND, prefix="pytest"),)), WaitStatus.APPROVED),
    (command(TWO_OPS, unconfined=True), WaitStatus.DENIED),
    (Question(call_id="c", text="Net or gross?", options=("Net", "Gross")), WaitStatus.ANSWERED),
    (
        MoreBudget(
            limit="its budget of $1.00",
            daily=False,
            spent=Spending(steps=7, seconds=200, usd=1.2),
            demands=(ANYONE,),
        ),
        WaitStatus.EXPIRED,
    ),
]


def as_read(card):
    (content,) = render(card)
    message = Message("C1", "1.0", "USMITH", text=content.text, blocks=accept_blocks(list(content.blocks)))
    return f"{message.content}\nbuttons: {message.buttons}\nnotifies: {sorted(message.pings)}\n"


def test_each_card_pending_and_settled():
    shown = []
    for need, outcome in NEEDS:
        card = PendingCard(opened=WaitOpened(wait_id="w", need=need, requesters=("UALICE",), expires_at=0))
        settled = WaitSettled(wait_id="w", outcome=outcome, by=(BOB,), note="Net")
        shown += [as_read(cards.pending(card, is_group)), as_read(cards.settled(card, settled))]

    assert "\n".join(shown) == Path(__file__).with_name("cards.txt").read_text(), "\n".join(shown)
