"""The service between a Slack stand-in and a scripted model, with a real repository."""

import itertools
import json
import os
import shutil
import sqlite3
from contextlib import asynccontextmanager, closing, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tests.e2e.service import Service
from tests.postgres import VARIABLES, Postgres, running_postgres
from tests.standins.model import ScriptedModel, call
from tests.standins.slack import SlackStandin
from tests.support import commit_files, require, until

FILES = {
    "AGENTS.md": "Prices are in euros.\n",
    "rates.py": "FREE_FROM = 100\n",
    "notes.txt": "first\n",
    ".gitignore": "*.tmp\n",
}
# The product's own pacing is tested where it matters; elsewhere it would only make tests slow.
FAST = 200
COUNT = call("bash", command="echo 1 >> executions.txt")
ON_POSTGRES = os.environ.get("THREADSMITH_TEST_DATABASE") == "postgres"
_serial = itertools.count(1)


class Sleeper(str):
    """A command that sleeps, which can be told from every other process on the machine."""

    def is_running(self):
        wanted = self.replace(" ", "\0").encode() + b"\0"
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cmdline").read_bytes() == wanted:
                    return True
        return False


def sleeper():
    return Sleeper(f"sleep 120.{os.getpid()}{next(_serial):06}")


def holding(text):
    """For the stand-in's faults: picks the calls whose arguments hold this text."""
    return lambda arguments: text in json.dumps(arguments)


def allow_colleagues(world, channel, *projects):
    """As if an approver had pressed "Allow this channel" for these restricted projects."""
    columns = "channel, project, outsiders, allowed_by, allowed_at"
    for project in projects:
        values = (channel, project, '{"colleagues": true}', '{"id": "UALICE", "name": "Alice"}', 1)
        world.query(f"insert into chat_allowances ({columns}) values (?, ?, ?, ?, ?)", *values)


@dataclass
class World:
    slack: SlackStandin
    model: ScriptedModel
    service: Service
    repository: Path
    transport: str
    postgres: Postgres | None = None
    others: list[Service] = field(default_factory=list)

    @property
    def nodes(self):
        return [self.service, *self.others]

    def add_node(self):
        """Not yet started, with the same settings and a folder of its own. They need a bucket."""
        first = self.service
        folder = first.folder.with_name(f"node-{len(self.nodes) + 1}")
        self.others.append(Service(folder, first.config, first.variables))
        return self.others[-1]

    def node_of(self, root):
        return self._node("select node_id from placements where session_id = ?", self.session_id(root))

    def leaseholder(self, chore):
        return self._node("select node_id from leases where name = ?", chore)

    def _node(self, sql, key):
        return next((node for node in self.nodes if (node.node_id,) in self.query(sql, key)), None)

    async def start(self):
        await self.service.start()
        if self.transport == "http":
            self.slack.use_http(f"{self.service.url}/slack/events")

    async def crash(self):
        await self.service.kill()
        await self.start()

    def script(self, *steps):
        """Returns a request that no other test makes, which the model answers with these steps."""
        request = f"task #{next(_serial)};"
        self.model.script(request, *steps)
        return request

    async def ask(self, *steps, options="", **how):
        """Mentions the bot with a scripted request, and returns that message."""
        request = self.script(*steps)
        message = await self.slack.mention(f"{options} {request}".strip(), **how)
        message.request = request
        return message

    async def reply(self, root, *steps, **how):
        request = self.script(*steps)
        message = await self.slack.say(request, thread=root, **how)
        message.request = request
        return message

    def requests(self, message):
        """What the model was sent in the conversations that hold this message's request."""
        return [
            each for each in self.model.requests if any(message.request in text for text in each.user_texts)
        ]

    def results(self, message):
        return self.requests(message)[-1].tool_results

    async def card(self, root, text=None):
        return await self.slack.wait_for(root, text, button="Approve")

    async def finished(self, message, mark=None):
        """Without `mark`, any answer will do: a change to a project with no checks gets a warning."""
        marks = [{mark}] if mark else [{"white_check_mark"}, {"warning"}]
        await until(lambda: message.reactions in marks, f"only one of {marks} on {message}")
        # The mark doesn't wait for the answer.
        owed = (
            "select 1 from chat_outbox where status in ('pending', 'sending') and key like ? and lane like ?"
        )
        thread = f"%{message.thread_ts or message.ts}%"
        await until(lambda: not self.query(owed, "result/%", thread), f"the answer to {message}")

    async def cron(self, text, channel="CGENERAL", user="UALICE"):
        """The subcommand's answer, after pressing Save if it offers that."""
        answer = await self.answer_to(self.slack.slash(f"cron {text}", user=user, channel=channel), user)
        if "Save" in answer.buttons:
            answer = await self.answer_to(self.slack.click(answer, "Save"), user)
        return answer.content

    async def answer_to(self, doing, user="UALICE"):
        """What only that person is shown for it."""
        before = len(self.slack.ephemerals(user))
        await doing
        await until(lambda: self.slack.ephemerals(user)[before:], f"an answer for {user}")
        return self.slack.ephemerals(user)[before]

    async def settle(self):
        """Waits until all that Slack delivered is handled and all that is owed to Slack is sent."""
        unfinished = """
            select 1 from chat_inbox where status = 'pending'
            union select 1 from chat_outbox where status in ('pending', 'sending')
            union select 1 from chat_threads join sessions on id = session_id where cursor < last_seq
        """
        await until(lambda: not self.query(unfinished), "the inbox and outbox to empty")

    def query(self, sql, *parameters):
        if self.postgres:
            return self.postgres.query(sql, *parameters)
        with closing(sqlite3.connect(self.service.data / "threadsmith.db", timeout=30)) as database, database:
            return database.execute(sql, parameters).fetchall()

    def session_id(self, root):
        return self.query("select session_id from chat_threads where ts = ?", root.ts)[0][0]

    def checkout(self, root):
        node = self.node_of(root) if self.others else self.service
        return node.data / "sessions" / self.session_id(root) / "checkout"

    def executions(self, root):
        """How often COUNT has run."""
        tally = self.checkout(root) / "executions.txt"
        return len(tally.read_text().splitlines()) if tally.exists() else 0

    def events(self, root, kind):
        query = "select data from events where session_id = ? and kind = ? order by seq"
        return [json.loads(data) for (data,) in self.query(query, self.session_id(root), kind)]

    def count(self, root, text):
        return sum(text in message.content for message in self.slack.replies(root))


@asynccontextmanager
async def open_world(
    folder,
    *,
    transport="socket",
    projects=None,
    started=True,
    provider="openai-compatible",
    variables=None,
    postgres=ON_POSTGRES,
    **tables,
):
    """With `transport=None`, the service has no Slack."""
    require(shutil.which("bwrap"), "bubblewrap is not installed")
    repository = folder / "origin"
    commit_files(repository, FILES)
    own_server = running_postgres() if postgres else nullcontext()
    async with SlackStandin() as slack, ScriptedModel() as model, own_server as server:
        config = {
            "server": {"port": 0, "data_dir": "data"},
            "slack": {"api_url": slack.api_url, "rate_scale": FAST},
            "models": {"default": model.settings(provider)},
            "projects": {
                name: {"repo": str(repository)} | own for name, own in (projects or {"shop": {}}).items()
            },
        }
        if server:
            config["database"], variables = server.settings(), VARIABLES | (variables or {})
        for name, table in tables.items():
            config[name] = config.get(name, {}) | table
        slack_variables = {
            "socket": {"SLACK_BOT_TOKEN": slack.bot_token, "SLACK_APP_TOKEN": slack.app_token},
            "http": {"SLACK_BOT_TOKEN": slack.bot_token, "SLACK_SIGNING_SECRET": slack.signing_secret},
            None: {},
        }
        variables = {"MODEL_KEY": model.key} | slack_variables[transport] | (variables or {})
        service = Service(folder / "service", config, variables)
        world = World(slack, model, service, repository, transport, server)
        try:
            if started:
                await world.start()
            yield world
        finally:
            for node in world.nodes:
                await node.kill()
            logs = "\n".join(node.log for node in world.nodes if node.log_file.exists())
            print(logs, end="")
        assert model.rejected == []
        assert [each for each in slack.rejections if each.error not in EXPECTED_REFUSALS] == []
        assert "Traceback" not in logs


# Refusals that the product provokes knowingly, or that tests set up.
EXPECTED_REFUSALS = {
    "already_reacted",
    "no_reaction",
    "not_in_channel",
    "channel_not_found",
    "missing_scope",
    "invalid_auth",
}
