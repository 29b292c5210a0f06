"""The subcommands that plugins add."""

from functools import partial

from bot.chat.commands.command import Invocation, Subcommand, Work
from bot.chat.message import say
from bot.chat.text import one_line, short
from core.errors import Refused
from core.extensions import api
from core.extensions.plugins import calling
from core.extensions.plugins.loading import LoadedPlugin
from core.policy.actors import ActorKind

LONGEST_ANSWER = 3_000


def subcommands_of(loaded: LoadedPlugin) -> list[Subcommand]:
    return [
        Subcommand(
            own.name,
            one_line(own.summary, 200),
            partial(_run, loaded, own),
            usage=one_line(own.usage, 200),
            takes=own.takes,
            verbatim=True,
            repeatable=False,
        )
        for own in loaded.plugin.subcommands
    ]


async def _run(loaded: LoadedPlugin, own: api.Subcommand, invocation: Invocation) -> Work:
    work = partial(own.run, invocation.typed, await _context(loaded, invocation))
    try:
        text = await calling.call(loaded.name, loaded.settings.listener_timeout, work, str)
    except (api.Refusal, calling.Failed) as error:
        text = str(error)
    return lambda _: say(short(loaded.secrets.redact(text).strip() or "Done.", LONGEST_ANSWER))


async def _context(loaded: LoadedPlugin, invocation: Invocation) -> api.Context:
    """Refused unless the person is a user of a project that has the plugin."""
    actor = invocation.actor
    # They meet no rules or cards, so a token that may only ask the agent must not reach them.
    if actor.standing is ActorKind.CLIENT and not actor.admin:
        raise Refused(f"The subcommands of the plugin {loaded.name} are for people, not for tokens.")
    if not (session := await invocation.database.read(invocation.session)):
        if not any(map(loaded.serves, invocation.place.usable_projects())):
            raise Refused(f"The plugin {loaded.name} isn't enabled for any project that you may use.")
        return api.Context(actor=actor.id, project=None, session_id=None)
    invocation.verbs.governance.require_user(session.project, actor)
    if not loaded.serves(session.project):
        raise Refused(f"The plugin {loaded.name} isn't enabled for {session.project}.")
    return api.Context(actor=actor.id, project=session.project, session_id=session.id)
