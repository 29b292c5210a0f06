"""The subcommands that plugins add."""

from functools import partial

from bot.slack.commands.command import AnyCommand, Invocation, Reply, SlowCommand
from bot.slack.outbound.parcels import Content
from bot.slack.views import blocks
from core.errors import Refused
from core.extensions import api
from core.extensions.plugins import calling
from core.extensions.plugins.loading import LoadedPlugin
from storage.database import Database
from storage.work import sessions

LONGEST_ANSWER = 3_000


def plugin_commands(loaded: LoadedPlugin, database: Database) -> dict[str, AnyCommand]:
    return {
        own.name: SlowCommand(
            own.name,
            blocks.one_line(own.summary, 200),
            partial(_run, loaded, own, database),
            usage=blocks.one_line(own.usage, 200),
            takes=own.takes,
            verbatim=True,
            repeatable=False,
        )
        for own in loaded.plugin.subcommands
    }


async def _run(
    loaded: LoadedPlugin,
    own: api.Subcommand,
    database: Database,
    invocation: Invocation,
    arguments: list[str],
) -> Reply:
    work = partial(own.run, "".join(arguments), await _context(loaded, database, invocation))
    try:
        text = await calling.call(loaded.name, loaded.settings.listener_timeout, work, str)
    except (api.Refusal, calling.Failed) as error:
        text = str(error)
    answer = blocks.safe(loaded.secrets.redact(text).strip() or "Done.", LONGEST_ANSWER)
    return lambda _: Content(text=answer)


async def _context(loaded: LoadedPlugin, database: Database, invocation: Invocation) -> api.Context:
    """Refused unless the person is a user of a project that has the plugin."""
    actor = invocation.actor
    if not (thread := invocation.thread):
        if not any(map(loaded.serves, invocation.place.usable_projects())):
            raise Refused(f"The plugin {loaded.name} isn't enabled for any project that you may use.")
        return api.Context(actor=actor.id, project=None, session_id=None)
    session = await database.read(lambda tx: sessions.get(tx, thread.session_id))
    invocation.verbs.governance.require_user(session.project, actor)
    if not loaded.serves(session.project):
        raise Refused(f"The plugin {loaded.name} isn't enabled for {session.project}.")
    return api.Context(actor=actor.id, project=session.project, session_id=session.id)
