"""What a person may choose for a session: its branch, mode and model."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from core.config.extensions import ASKING_MODES, mode_refusal
from core.config.projects import Mode
from core.config.section import closest
from core.errors import Refused
from core.policy.actors import Actor
from core.policy.policy import stricter
from core.sessions import log
from core.sessions.events import ChoiceChanged
from core.sessions.governance import Governance
from storage.database import Transaction
from storage.work import sessions
from storage.work.sessions import Session


@dataclass(frozen=True)
class Choices:
    branch: str | None = None
    mode: str | None = None
    model: str | None = None
    pr: str | None = None


def one_of(kind: str, word: str, known: Iterable[str]) -> str:
    names = list(known)
    if word.lower() not in names:
        raise Refused(
            f"There is no {kind} called “{word}”. Did you mean {closest(word, names)}? "
            f"The {kind}s are: {', '.join(names)}."
        )
    return word.lower()


def checked(governance: Governance, project: str, choices: Choices) -> Choices:
    mode = choices.mode and one_of("mode", choices.mode, Mode)
    loosest = governance.project(project).mode
    if mode and stricter(Mode(mode), loosest) != mode:
        raise Refused(f"{project} runs in {loosest} mode. You can choose stricter than that, but not looser.")
    if (agent := governance.project(project).agent) and mode in ASKING_MODES:
        raise Refused(f"In {project}, {mode_refusal(agent, mode)}.")
    if agent and choices.model:
        raise Refused(
            f"In {project}, the agent {agent} has its own model, which only the operator can change."
        )
    model = choices.model and one_of("model", choices.model, governance.settings.models)
    return Choices(choices.branch, mode, model, choices.pr and _pull_number(governance, project, choices))


def _pull_number(governance: Governance, project: str, choices: Choices) -> str:
    forge = governance.project(project).forge
    if not (forge and forge.has_credentials):
        raise Refused(f"{project} has no forge in the config, so pr= can't work. Use branch= instead.")
    if choices.branch:
        raise Refused("Give either pr= or branch=: a pull request has a branch of its own.")
    if not (number := re.fullmatch(r"[#!]?([1-9][0-9]{0,8})", choices.pr or "")):
        raise Refused("pr= takes a number, such as pr=12. A link to the pull request needs no pr=.")
    return number[1]


def change(tx: Transaction, governance: Governance, session: Session, actor: Actor, wanted: Choices) -> None:
    governance.require_user(session.project, actor)
    choices = checked(governance, session.project, wanted)
    if choices.branch and choices.branch != session.branch:
        raise Refused(
            "Work stays on the branch that it started from. Start a new thread or session for another."
        )
    if choices.pr and int(choices.pr) != session.pull_request:
        raise Refused("A thread stays on what it started from. Start a new thread for that pull request.")
    if choices.mode:
        sessions.update(tx, session.id, mode=choices.mode)
        log.append(tx, session.id, None, ChoiceChanged(actor=actor, setting="mode", value=choices.mode))
    if choices.model:
        sessions.update(tx, session.id, model=choices.model)
        log.append(tx, session.id, None, ChoiceChanged(actor=actor, setting="model", value=choices.model))
