"""One run of one task, by the service's own workers, with a database of its own and no front end."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bot.app import SWEEP_SECONDS, build_agent, build_verbs
from bot.background import in_background
from bot.chat.chat import Chat
from bot.evaluation.contenders import Contender
from bot.evaluation.source import TaskCopy
from bot.services import Services, open_services
from bot.verbs import Verbs
from core.agent.extensions import RunExtensions
from core.agent.workers import Workers
from core.config.artifacts import ArtifactSettings
from core.config.database import DatabaseSettings
from core.config.loading import Config
from core.config.projects import Budget, DailyBudget, Mode, RuleAction, Unattended
from core.config.tools import WebSettings
from core.errors import ThreadsmithError
from core.evaluation.grading import Grade
from core.evaluation.patches import BadPatch, patch_between
from core.evaluation.results import Attempted, Result, TranscriptEntry, transcript_of
from core.evaluation.tasks import Task
from core.models.errors import ModelError
from core.models.models import Models
from core.models.retries import TINY_REQUEST
from core.policy.actors import Actor, ActorKind
from core.sessions import family, log
from core.sessions.events import MessageReceived, RunEnded
from core.sessions.history import History, read_history
from core.sessions.verbs.choices import Choices
from core.tools.registry import EFFECTS
from storage.database import Transaction
from storage.private_files import SQLITE_ENDINGS
from storage.work import runs, sessions, subagents, usage
from storage.work.runs import Run, RunStatus
from storage.work.usage import Totals

ASKER = Actor(id="evaluation", name="A teammate", standing=ActorKind.AUTOMATION)
REQUEST = "Edit the code to make this change. Nobody can answer questions, so decide for yourself.\n\n{}"
POLL_SECONDS = 0.2
MOST_FAILING = 50
_ENDINGS = {RunStatus.DONE: "done", RunStatus.CANCELLED: "budget", RunStatus.FAILED: "failed"}


class NotAFairTry(ThreadsmithError):
    """The run met an outage or a full disk, so it says nothing about the model or agent."""


@dataclass(frozen=True)
class _Ended:
    run: Run
    history: History
    spent: Totals
    transcript: list[TranscriptEntry]


async def attempt(
    copy: TaskCopy, task: Task, contender: Contender, budget: Budget, models: Models
) -> Attempted:
    """One that was stopped goes on where it was, as any run does after a restart."""
    async with _serving(_cut_off(copy, contender, budget), copy, models) as (services, verbs):
        database = services.database
        run = await database.write(lambda tx: _own_run(tx, verbs, copy.project, task))
        while not (run := await database.read(lambda tx: runs.get(tx, run.id))).ended_at:
            # Cards and questions are turned down without a wait, so this is the budget's.
            if await database.read(lambda tx: family.needs_a_person(tx, runs.get(tx, run.id))):
                await database.write(lambda tx: verbs.conversation.cancel(tx, run.session_id, ASKER))
            await asyncio.sleep(POLL_SECONDS)
        ended = await database.browse(lambda tx: _read(tx, run))
    why = ended.history.all(RunEnded)[-1].text
    if is_cramped := copy.workspaces.disk.is_low():
        why = "The disk is almost full, which may have stopped its commands. Make room."
    has_failed = run.status == RunStatus.FAILED
    if is_cramped or (has_failed and not await _had_its_chance(run, why, contender, models)):
        for ending in SQLITE_ENDINGS:
            await asyncio.to_thread(
                Path(f"{_database_file(copy, contender)}{ending}").unlink, missing_ok=True
            )
        raise NotAFairTry(why)
    patch, store = "", copy.workspaces.store(run.session_id, copy.project)
    try:
        patch = await patch_between(store, task.base_commit, ended.history.snapshot or task.base_commit)
        grade = await (await copy.grader(task)).grade(patch)
    except BadPatch as error:
        grade = Grade(False, str(error))
    return Attempted(result=_result(task, contender, grade, ended), patch=patch, transcript=ended.transcript)


def _cut_off(copy: TaskCopy, contender: Contender, budget: Budget) -> Config:
    """In standard mode every step outside the sandbox asks, and here whatever asks is turned down."""
    settings, own = copy.config.settings, copy.config.settings.projects[copy.project]
    project = {
        "model": None if contender.is_agent else contender.name,
        "agent": contender.name if contender.is_agent else None,
        "mode": Mode.STANDARD,
        "unattended": Unattended.DENY,
        "rules": tuple(rule for rule in own.rules if rule.action is not RuleAction.ALLOW),
        "forge": None,
        "budget": budget,
        "daily_usd": DailyBudget(),
    }
    changes = {
        "projects": {copy.project: own.model_copy(update=project)},
        "database": DatabaseSettings(url=f"sqlite:///{_database_file(copy, contender)}"),
        "artifacts": ArtifactSettings(),
        "web": WebSettings(),
        "schedules": {},
        "webhooks": (),
        "mcp": {},
        "plugins": {},
    }
    return replace(copy.config, settings=settings.model_copy(update=changes))


@asynccontextmanager
async def _serving(config: Config, copy: TaskCopy, models: Models) -> AsyncIterator[tuple[Services, Verbs]]:
    async with AsyncExitStack() as running:
        services = await running.enter_async_context(open_services(config, EFFECTS, copy.workspaces))
        verbs = build_verbs(services, Chat(config.settings))
        agent = build_agent(services, verbs, models, RunExtensions())
        workers = Workers(services.database, services.lifecycle, verbs.decisions, agent, lambda: None)
        running.push_async_callback(services.jobs.stop)
        running.push_async_callback(agent.parked_workspaces.close)
        running.push_async_callback(workers.close)
        await services.jobs.start(workers.advance)
        async with in_background([services.scheduler.every(SWEEP_SECONDS, workers.sweep).run]):
            yield services, verbs


def _own_run(tx: Transaction, verbs: Verbs, project: str, task: Task) -> Run:
    for earlier in sessions.recent(tx, [ASKER.id], 1):
        if run := runs.latest(tx, earlier.id):
            return run
    session = verbs.conversation.start(tx, project, ASKER, task.problem_statement, Choices(), private=False)
    request = MessageReceived(actor=ASKER, text=REQUEST.format(task.problem_statement))
    verbs.conversation.submit(tx, session.id, request)
    opened = runs.latest(tx, session.id)
    assert opened, "a message opens a run in an idle session"
    return opened


async def _had_its_chance(failed: Run, why: str, contender: Contender, models: Models) -> bool:
    """An outage or a spent quota is no fault of the model's."""
    if failed.model_wait or not failed.steps:
        return False
    if contender.is_agent:
        # Its model's outage shows only as an error that it reports, or as its exit.
        return not why.startswith(f"The agent {contender.name} failed")
    try:
        await models.complete(contender.name, TINY_REQUEST, patient=False)
    except ModelError:
        return False
    return True


def _database_file(copy: TaskCopy, contender: Contender) -> Path:
    return copy.config.settings.server.data_dir / f"{contender.name}.db"


def _read(tx: Transaction, run: Run) -> _Ended:
    history = read_history(tx, run.session_id)
    transcript = list(transcript_of(history.entries))
    for child in subagents.session_ids(tx, run.session_id):
        transcript += transcript_of(log.read(tx, child), sessions.get(tx, child).title)
    return _Ended(run, history, usage.totals(tx, session_id=run.session_id), transcript)


def _result(task: Task, contender: Contender, grade: Grade, ended: _Ended) -> Result:
    run, spent, report = ended.run, ended.spent, ended.history.all(RunEnded)[-1].checks
    return Result(
        instance_id=task.instance_id,
        contender=contender.name,
        solved=grade.is_solved,
        detail=grade.detail,
        failing=grade.failing[:MOST_FAILING],
        ending=_ENDINGS[RunStatus(run.status)],
        verdict=run.verdict,
        headline=report.headline if report else "No verdict",
        steps=run.steps,
        input_tokens=spent.input_tokens,
        cached_tokens=spent.cached_tokens,
        output_tokens=spent.output_tokens,
        seconds=round(run.seconds, 1),
        usd=round(spent.usd, 6) if spent.priced_calls else None,
        unpriced_calls=spent.unpriced_calls,
    )
