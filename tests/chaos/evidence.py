"""What was seen, as plain values. Only the checks for unfinished work look into the database."""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tests.chaos.cast import query
from tests.e2e.world import EXPECTED_REFUSALS

_UNFINISHED = """
    select 'run ' || id || ' is ' || status from runs where ended_at is null
    union all select 'wait ' || id || ' is pending' from waits where status = 'pending'
    union all select 'inbox row ' || key || ' is ' || status from chat_inbox
        where status in ('pending', 'held')
    union all select 'outbox row ' || key || ' is ' || status from chat_outbox
        where status in ('pending', 'sending')
    union all select 'the thread of ' || id || ' is behind' from chat_threads
        join sessions on id = session_id where cursor < last_seq
    union all select 'the firing of ' || run_id || ' is open' from firings where outcome = 'started'
    union all select 'the webhooks of ' || id || ' are behind' from sessions
        left join webhook_cursors on id = session_id where coalesce(seq, 0) < last_seq
    union all select 'webhook ' || id || ' is owed' from webhook_messages
"""
_UNFINISHED_JOBS = """
    union all select 'job ' || workflow_uuid || ' is ' || status from workflow_status
        where status in ('PENDING', 'ENQUEUED')
"""
_GIVEN_UP = """
    select 'inbox row ' || key || ' was set aside' from chat_inbox where status = 'set_aside'
    union all select 'outbox row ' || key || ' failed: ' || error from chat_outbox where status = 'failed'
"""
_TRACEBACK = re.compile(r"^(.*)\nTraceback ", re.MULTILINE)


async def unfinished(world):
    return [
        line for (line,) in await query(world, _UNFINISHED + (_UNFINISHED_JOBS if world.postgres else ""))
    ]


@dataclass
class Post:
    text: str
    buttons: tuple = ()
    files: tuple = ()


@dataclass
class Evidence:
    acknowledged: set = field(default_factory=set)
    """The requests whose delivery the service acknowledged."""
    heard: Counter = field(default_factory=Counter)
    """For each request, the most copies of it that the model was sent in one conversation."""
    results: dict = field(default_factory=dict)
    """For each request, what the model had been told of its steps when it answered, and then the ledger."""
    executions: Counter = field(default_factory=Counter)
    threads: dict = field(default_factory=dict)
    reactions: dict = field(default_factory=dict)
    announcements: Counter = field(default_factory=Counter)
    webhooks: dict = field(default_factory=dict)
    """The ids of the `run.ended` webhooks that came, by the run's answer."""
    undecided: list = field(default_factory=list)
    """Cards that still offer a button whose click was acknowledged."""
    unfinished: list = field(default_factory=list)
    given_up: list = field(default_factory=list)
    processes: list = field(default_factory=list)
    takeovers: list = field(default_factory=list)
    errors: list = field(default_factory=list)


async def gather(cast, talks, counter, receiver):
    world, seen = cast.world, Evidence(results=dict(cast.results))
    acked = {each.payload.get("event", {}).get("ts") for each in world.slack.courier.deliveries if each.acked}
    seen.acknowledged = {tag for tag, message in cast.messages.items() if message.ts in acked}
    seen.reactions = {tag: set(message.reactions) for tag, message in cast.messages.items()}
    for sent in world.model.requests:
        seen.heard |= Counter(re.findall(r"task (s\d+r\d);", "\n".join(sent.user_texts)))
    seen.executions = Counter(visit.path.removeprefix("/") for visit in counter.visits)
    seen.threads = {name: list(map(_post, world.slack.replies(root))) for name, root in cast.roots.items()}
    seen.announcements = Counter(each.name for each in talks for _ in cast.announcements(each))
    for visit in receiver.visits:
        if (news := json.loads(visit.body))["type"] == "run.ended":
            seen.webhooks.setdefault(news["data"]["answer"], set()).add(visit.headers["webhook-id"])
    seen.undecided = [repr(card) for card in cast.clicked if "Approve" in card.buttons]
    seen.unfinished = await unfinished(world)
    seen.given_up = [line for (line,) in await query(world, _GIVEN_UP)]
    return seen


def errors(world):
    found = [f"a traceback after: {line}" for node in world.nodes for line in _TRACEBACK.findall(node.log)]
    found += [f"the model refused a request: {each}" for each in world.model.rejected]
    return found + [str(each) for each in world.slack.rejections if each.error not in EXPECTED_REFUSALS]


def processes(*marks):
    """Those whose command line holds one of these."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            line = path.read_bytes().replace(b"\0", b" ").decode(errors="replace")
            found += [f"{path.parent.name}: {line[:120]}"] * any(mark in line for mark in marks)
    return found


def _post(message):
    return Post(message.content, tuple(message.buttons), tuple(file.name for file in message.files))
