"""The `setup` tool: installs the dependencies that the thread's files name."""

import re
from collections.abc import Iterator

from core.environment.environment import WantedInstall
from core.environment.manifests import WHOLE_FILE, ManifestDifference
from core.errors import EnvironmentBroken
from core.policy.effects import Effect
from core.text import headline, some_of
from core.tools.bash import shown
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult
from core.workspace.workspace import Workspace

NAME = "setup"
LONGEST_DIFF = 100_000
MOST_IN_TITLE = 3
MOST_LISTED = 200
LONGEST_ENTRY = 300
_LOCK_FILE = re.compile(r"(?:\.lock(?:b|file|\.json)?|-lock\.(?:json|yaml)|go\.sum|shrinkwrap\.json)$")
TERMS = "It runs this thread's files and can reach any public host. It gets no secrets."
STOPPED = "Background processes were stopped."
WITHOUT_SECRETS = "Setup gets its secrets only on the configured branch, so it ran without them."


async def _prepare(_: Arguments, context: ToolContext) -> Action:
    workspace = context.workspace
    wanted = await workspace.wanted_install()
    if not wanted.plan.setup:
        raise ToolError(" ".join(wanted.plan.remarks) or "This project has nothing to install.")

    async def perform() -> ToolResult:
        notes = [STOPPED] * bool(workspace.background.processes)
        try:
            installed = await workspace.install(wanted)
        except EnvironmentBroken as error:
            without = [WITHOUT_SECRETS] * bool(wanted.is_own and context.project.setup_secrets)
            return ToolResult("\n".join([str(error), *without]), is_error=True)
        if not installed:
            return ToolResult(
                " ".join(["The configured branch's dependencies are installed afresh.", *notes])
            )
        updated = [f"It updated {', '.join(installed.lock_files)}."] * bool(installed.lock_files)
        return ToolResult(
            f"{await shown(context, installed.output)}\n[{' '.join(['Installed.', *updated, *notes])}]"
        )

    if not wanted.is_own:
        # It is what comes before any first command, and runs nothing of the thread's.
        return Action(
            "Install the dependencies afresh", perform, preview=wanted.plan.setup, effect=Effect.COMMAND
        )
    if wanted.start_from:
        title, setup = "Install the project again, with no new package", wanted.plan.setup
        return Action(title, perform, preview=setup, basis=wanted.tree, command=setup, effect=Effect.COMMAND)
    command = "\n".join(filter(None, [wanted.relock, wanted.plan.setup]))
    title, changes = _title(wanted), await _changes(wanted, workspace)
    if not workspace.is_confined:
        # With no sandbox to step out of, it is a command like any other, and asks as one.
        preview = f"{changes}\n\n{command}"
        return Action(
            title, perform, preview=preview, basis=wanted.tree, command=command, effect=Effect.COMMAND
        )
    return Action(title, perform, preview=f"{changes}\n\n{TERMS}\n$ {command}", basis=wanted.tree)


def _title(wanted: WantedInstall) -> str:
    packages = [each.name for each in wanted.differences if each.new is not None and _names_a_package(each)]
    if not packages:
        return "Run the project's setup again"
    return headline(f"Install {some_of(list(dict.fromkeys(packages)), MOST_IN_TITLE)}", LONGEST_ENTRY)


async def _changes(wanted: WantedInstall, workspace: Workspace) -> str:
    """Packages by name. A manifest that we can't read comes as a diff, and a lock file only by its name."""
    lines = list(dict.fromkeys(_lines(wanted.differences)))
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"and {len(lines) - MOST_LISTED:,} more"]
    if unread := [each.path for each in wanted.differences if each.name == WHOLE_FILE and not _is_lock(each)]:
        lines.append((await workspace.diff(wanted.since, wanted.tree, LONGEST_DIFF, unread)).rstrip())
    return "\n".join(lines) or "No dependency has changed."


def _lines(differences: list[ManifestDifference]) -> Iterator[str]:
    for each in sorted(differences, key=_is_lock):
        if _is_lock(each):
            yield headline(f"The lock file {each.path} has changed.", LONGEST_ENTRY)
        elif _names_a_package(each):
            verb = "Add" if each.old is None else "Remove" if each.new is None else "Change"
            versions = " to ".join(
                version or "any version" for version in (each.old, each.new) if version is not None
            )
            yield " ".join(f"{verb} {each.name}: {versions} ({each.path})".split())


def _names_a_package(difference: ManifestDifference) -> bool:
    return difference.name != WHOLE_FILE and not _is_lock(difference)


def _is_lock(difference: ManifestDifference) -> bool:
    if difference.name == WHOLE_FILE:
        return bool(_LOCK_FILE.search(difference.path))
    return difference.name.startswith("locked ")


SETUP = Tool(
    name=NAME,
    description=(
        "Install dependencies after you have edited a manifest, and update its lock file. "
        "With none changed, it restores the installed ones."
    ),
    arguments=Arguments,
    effect=Effect.OUTSIDE,
    prepare=_prepare,
    offered=lambda project: project.setup is not False,
)
