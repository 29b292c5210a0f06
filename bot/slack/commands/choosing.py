"""`mode` and `model`: for this thread, or outside a thread the person's default."""

from typing import Literal

from bot.slack.commands.command import Command, Invocation
from bot.slack.outbound.parcels import Content
from bot.slack.views import blocks
from core.config.projects import Mode
from core.sessions.verbs import choices
from core.sessions.verbs.choices import Choices, one_of
from storage.chat import defaults
from storage.database import Transaction

_MODES = {
    Mode.PLAN: "reads and runs commands, and changes nothing",
    Mode.ASK: "edits and commands ask",
    Mode.EDIT: "commands ask",
    Mode.STANDARD: "only steps outside the sandbox ask",
    Mode.AUTO: "only the project's rules ask",
}


def _mode(tx: Transaction, invocation: Invocation, arguments: list[str]) -> Content | None:
    session = invocation.session(tx)
    current = (
        invocation.verbs.governance.mode(session) if session else defaults.of(tx, invocation.actor.id).mode
    )
    return _choose(
        tx, invocation, "mode", arguments, {mode.value: text for mode, text in _MODES.items()}, current
    )


def _model(tx: Transaction, invocation: Invocation, arguments: list[str]) -> Content | None:
    governance, session = invocation.verbs.governance, invocation.session(tx)
    current = governance.model(session) if session else defaults.of(tx, invocation.actor.id).model
    options = {name: model.model_name for name, model in governance.settings.models.items()}
    return _choose(tx, invocation, "model", arguments, options, current)


def _choose(
    tx: Transaction,
    invocation: Invocation,
    setting: Literal["mode", "model"],
    arguments: list[str],
    options: dict[str, str],
    current: str | None,
) -> Content | None:
    session = invocation.session(tx)
    if session and arguments:
        choices.change(
            tx, invocation.verbs.governance, session, invocation.actor, Choices(**{setting: arguments[0]})
        )
        return None
    if not session:
        invocation.place.usable_projects()
    if not arguments:
        mark = "  ← this thread" if session else "  ← your default"
        rows = [
            f"*{name}*: {blocks.safe(text, 80)}{mark * (name == current)}" for name, text in options.items()
        ]
        return Content(text="\n".join(rows))
    chosen = None if arguments[0] == "none" else one_of(setting, arguments[0], options)
    defaults.choose(tx, invocation.actor.id, setting, chosen)
    limit = ", or the project's if that is stricter" if chosen and setting == "mode" else ""
    return blocks.notice(
        f"Your new threads now use {f'the {setting} {chosen}' if chosen else f'the usual {setting}'}{limit}."
    )


MODEL = Command("model", "List the models, or set this thread's, or your default.", _model, "[NAME]", r"\S*")
MODE = Command("mode", "List the modes, or set this thread's, or your default.", _mode, "[NAME]", r"\S*")
