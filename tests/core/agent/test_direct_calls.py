"""A push is announced before its run ends, and whoever answers that at once is not turned away."""

import pytest

from bot.config import validate
from core.agent.forks import Forks
from core.errors import Refused
from core.policy.actors import Actor
from core.policy.policy import Confinement
from core.sessions import log
from core.sessions.events import (
    CallFinished,
    Destination,
    MessageReceived,
    Outcome,
    Pushed,
    RunOpened,
    SessionPrepared,
)
from core.sessions.governance import Governance
from core.sessions.history import read_history
from core.sessions.lifecycle import Lifecycle
from core.sessions.proposals import TOOL, proposal_arguments
from core.sessions.verbs import setups
from core.sessions.verbs.choices import Choices
from core.sessions.verbs.conversation import Conversation
from core.sessions.visibility import visibility_of
from storage.cluster.jobs import Jobs
from storage.work import runs
from storage.work.runs import RunStatus
from tests.core.workspace.bench import SECRETS

ALICE = Actor(id="UALICE", name="Alice")
PUSHED = Pushed(destination=Destination(branch="b"), commit="1" * 40, tree="2" * 40, title="T", is_new=True)


@pytest.fixture
def conversation(database, tmp_path):
    settings = validate({"projects": {"shop": {"repo": str(tmp_path)}}}, tmp_path, "test")
    lifecycle = Lifecycle(settings, Jobs(database))
    return Conversation(Governance(settings, Confinement.SANDBOX), lifecycle, SECRETS, lambda: False)


def push(tx, conversation, session_id):
    conversation.call_tool(tx, session_id, ALICE, TOOL, proposal_arguments())


def undo(tx, conversation, session_id):
    conversation.call_tool(tx, session_id, ALICE, "undo", {})


def fork(tx, conversation, session_id):
    Forks(conversation).fork(tx, ALICE, visibility_of(conversation.governance, ALICE), session_id)


def set_up(tx, conversation, session_id):
    setups.begin(tx, conversation, session_id, MessageReceived(actor=ALICE, text=setups.REQUEST))


def begun(tx, conversation, verb):
    session = conversation.start(tx, "shop", ALICE, "A title", Choices(), private=False)
    log.append(tx, session.id, None, SessionPrepared(branch="main", commit="0" * 40, instructions=""))
    verb(tx, conversation, session.id)
    return runs.active(tx, session.id)


def finish_call(tx, run, *events):
    call = read_history(tx, run.session_id).step.direct_call.call
    log.record(tx, run, *events, CallFinished(call_id=call.id, outcome=Outcome.OK, text="Done."))


@pytest.mark.parametrize(("verb", "queued"), [(push, [TOOL]), (set_up, [setups.DRAFT_TOOL]), (fork, [])])
async def test_a_subcommand_is_taken_as_soon_as_the_push_shows(database, conversation, verb, queued):
    run = await database.write(lambda tx: begun(tx, conversation, push))
    with pytest.raises(Refused, match="under way"):
        await database.write(lambda tx: verb(tx, conversation, run.session_id))

    await database.write(lambda tx: finish_call(tx, run, PUSHED))
    await database.write(lambda tx: verb(tx, conversation, run.session_id))
    await database.write(lambda tx: conversation.lifecycle.end(tx, run.id, RunStatus.DONE, ""))

    history = await database.read(lambda tx: read_history(tx, run.session_id))
    assert [each.order.call.name for each in history.all(RunOpened)] == [TOOL, *queued]


async def test_an_undo_whose_result_has_yet_to_show_is_not_taken_twice(database, conversation):
    run = await database.write(lambda tx: begun(tx, conversation, undo))
    await database.write(lambda tx: finish_call(tx, run))

    with pytest.raises(Refused, match="asked for already"):
        await database.write(lambda tx: undo(tx, conversation, run.session_id))
