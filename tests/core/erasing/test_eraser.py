"""Erasing in logs that are written by hand: the chain, older formats, and copies that are seldom there."""

from dataclasses import replace

import pytest
import sqlalchemy as sa

from core.agent.context.context import ERASED, ModelContext
from core.config.settings import Settings
from core.erasing.eraser import Eraser
from core.erasing.leftovers import Leftovers
from core.erasing.revisions import DELETED, MessageRevision, Wording
from core.models.transcript import Reply
from core.policy.actors import Actor
from core.sessions import log
from core.sessions.audit import trails
from core.sessions.events import (
    Attachment,
    CallFinished,
    MessageReceived,
    ModelReplied,
    Noticed,
    Outcome,
    Quotation,
    SourceSession,
    SourcesNamed,
    SourceSummarised,
    TurnEnded,
)
from core.sessions.lifecycle import Lifecycle
from core.workspace.session_lock import SessionLock
from storage.automation import schedules, webhooks
from storage.cluster.jobs import Jobs
from storage.erasing import erasures
from storage.files.folder import FolderBlobs
from storage.projects import notes
from storage.work import events, sessions

ADA = Actor(id="UADA", name="Ada")
SECRET = "tulip7-marmot"
MESSAGE = MessageReceived(actor=ADA, text=f"Use {SECRET}", origin="1.0", source="C1/1.0")
DELETION = MessageRevision("C1/1.0", "1.0", ADA.id, before=None, after=None)


@pytest.fixture
def eraser(database):
    return Eraser(database, Lifecycle(Settings.model_construct(), Jobs(database)))


async def session_with(database, *happened):
    def write(tx):
        session = sessions.create(tx, "shop", ADA.id, "A thread")
        for event in happened:
            log.append(tx, session.id, None, event)
        return session.id

    return await database.write(write)


async def trail_of(database, session_id):
    (trail,) = [each async for each in trails(database, None, session_id)]
    return trail


async def stored(database, session_id):
    return await database.read(lambda tx: events.after(tx, session_id, 0))


async def test_no_old_hash_stays_and_digests_differ_only_where_the_record_says(database, eraser):
    other = MessageReceived(actor=ADA, text="Go on")
    session_id = await session_with(database, other, MESSAGE, Noticed(text="Hello"), other)
    old, before = await stored(database, session_id), await trail_of(database, session_id)

    for _ in range(2):
        await eraser.revise(session_id, DELETION, ADA.id, "deleted")

    after = await trail_of(database, session_id)
    *messages, erased, _chain = after.records
    assert (after.broken_at, erased["events"], messages[1]["text"]) == (None, [2], DELETED)
    assert [new["digest"] == it["digest"] for new, it in zip(messages, before.records, strict=False)] == [
        True,
        False,
        True,
    ]
    everything = str(after) + str(await stored(database, session_id))
    assert not [each for each in old[1:] if each.hash in everything]


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    "tampering",
    [
        "update events set data = replace(data, 'Ada', 'Eve') where seq = 1",
        "update events set data = 'no JSON' where seq = 2",
        "delete from events where seq = 2",
        "delete from events where seq = 3",
    ],
)
async def test_erasing_covers_up_no_tampering(database, eraser, tampering, whole):
    session_id = await session_with(database, MESSAGE, Noticed(text="One"), Noticed(text="Two"))
    await database.write(lambda tx: tx.execute(sa.text(tampering)))
    broken_at = (await trail_of(database, session_id)).broken_at

    if whole:
        await eraser.carry_out(erasures.ErasureRequest("", session_id, ADA.id, [], 0))
    else:
        await eraser.revise(session_id, DELETION, ADA.id, "deleted")

    assert broken_at and (await trail_of(database, session_id)).broken_at == broken_at
    assert SECRET not in str(await stored(database, session_id))


async def test_what_the_release_stored_with_no_link_is_found_by_its_words(database, eraser):
    quoted = f"Use {SECRET}\n[attached keys.txt]"
    kept = Quotation(source="Eve, earlier in this thread", text="Hello")
    request = MessageReceived(
        actor=ADA,
        text="Look",
        origin="2.0",
        quotations=(Quotation(source="Bob, earlier in this thread", text=quoted), kept),
        attachments=tuple(
            Attachment(name=name, media_type="text/plain") for name in ("F1-keys.txt", "F2-own.txt")
        ),
    )
    session_id = await session_with(database, request)

    deletion = replace(DELETION, author="UBOB", before=Wording(f"Use {SECRET}", quoted, files=("F1",)))
    await eraser.revise(session_id, deletion, "UBOB", "deleted")

    (left,) = await database.read(lambda tx: log.messages(tx, session_id, 0))
    assert (left.text, left.quotations, left.attachments) == ("Look", (kept,), request.attachments[1:])


async def test_reasoning_and_a_merges_summary_go_whole(database, eraser):
    reply = Reply(model="maker", text="Done.", opaque=[{"kind": "reasoning", "content": "sealed"}])
    session_id = await session_with(database, MESSAGE, ModelReplied(reply=reply, saw_seq=1))
    source = SourceSession(session_id=session_id, title="A thread", through_seq=2)
    merge = await session_with(
        database, SourcesNamed(sources=(source,)), SourceSummarised(source=source, text="Reworded")
    )

    await eraser.revise(session_id, DELETION, ADA.id, "deleted")

    assert "sealed" not in str(await stored(database, session_id))
    (told,) = ModelContext(await database.read(lambda tx: log.read(tx, merge))).passages
    assert ERASED in told.text and "Reworded" not in str(await stored(database, merge))


async def test_notes_schedules_and_unsent_webhooks_lose_their_repeats(database, eraser):
    session_id = await session_with(database, MESSAGE)

    def made_by_a_call(tx):
        log.append(tx, session_id, None, CallFinished(call_id="call_1", outcome=Outcome.OK, text="Saved."))
        notes.create(tx, "shop", ADA.id, ADA.name, f"Log in with {SECRET}")
        webhooks.adopt(tx, ["hook"])
        webhooks.owe(
            tx, "hook", "1", events.after(tx, session_id, 0)[0], f'{{"data": {{"answer": "{SECRET}"}}}}'
        )
        definition = {"prompt": f"Try {SECRET}"}
        return schedules.create(tx, project="shop", owner=ADA.id, definition=definition, due_at=1).id

    schedule_id = await database.write(made_by_a_call)
    await eraser.revise(session_id, DELETION, ADA.id, "deleted")

    (note,), webhook, schedule = await database.read(
        lambda tx: (
            notes.of_projects(tx, ["shop"]),
            webhooks.soonest(tx, "hook"),
            schedules.find(tx, schedule_id),
        )
    )
    assert (note.text, webhook.body) == ("Log in with [erased]", '{"data": {"answer": "[erased]"}}')
    assert (schedule.definition, schedule.due_at) == ({"prompt": "Try [erased]"}, None) and schedule.paused


async def test_another_agents_transcript_goes_from_its_home(database, eraser, tmp_path):
    session_id = await session_with(database, MESSAGE, TurnEnded(conversation="0f3a-77c1-90de"))
    session_lock = SessionLock(tmp_path)
    (folders := session_lock.folders(session_id)).create()
    for name in ("0f3a-77c1-90de.jsonl", "settings.json"):
        (folders.home / name).touch()

    await eraser.revise(session_id, DELETION, ADA.id, "deleted")

    assert await Leftovers(database, session_lock, FolderBlobs(tmp_path / "blobs"), None).clear() == (
        False,
        [],
    )
    assert [each.name for each in folders.home.iterdir()] == ["settings.json"]
