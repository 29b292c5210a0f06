"""The linters, formatters and type checkers that a JavaScript project both uses and installs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from core.config.checks import Check
from core.environment.managers.javascript.project import JsProject
from core.environment.managers.linters import automated_commands, plain_words, read_only

MOST_RUNS_OF_A_TOOL = 3
MOST_SCRIPTS = 200
TYPE_CHECKERS = ("tsc", "vue-tsc", "tsd")
_LAUNCHER = re.compile(
    r"(?:cross-env )?(?P<variables>(?:\w+=[\w=./:-]* )*)"
    r"(?:(?:npx|bunx|pnpm|yarn)(?: exec)? (?:--?[\w-]* )*|(?:\./)?node_modules/\.bin/)?"
)
_WRITING = "--fix --fix-dry-run --write --apply --apply-unsafe --unsafe --cache --color"
_CHECKING_SCRIPT = re.compile(r"lint|check|type|format|fmt|style|prettier|^tsc?$")
_MENDING_SCRIPT = re.compile(r"fix|write")


@dataclass(frozen=True)
class _JsLinter:
    package: str
    options: str = ""
    """They make it read-only, with a line for each finding."""
    flags: str = ""
    with_value: str = ""
    """With `flags`, the project's options that ours replace."""
    settings: str = "$^"
    """A regular expression for the names of its files."""
    key: str = ""
    """Of its settings in package.json."""
    usual: str = ""
    """Its arguments where no script gives any."""


_TYPESCRIPT = "--noEmit --pretty false"
_TOOLS = {
    "eslint": _JsLinter(
        "eslint",
        with_value="--format -f --output-file -o --fix-type",
        settings=r"eslint\.config\.[cm]?[jt]s|\.eslintrc(?:\.\w+)?",
        key="eslintConfig",
        usual=".",
    ),
    "xo": _JsLinter("xo", with_value="--reporter", settings=r"xo\.config\.\w+|\.xo-config.*", key="xo"),
    "standard": _JsLinter("standard", key="standard"),
    "semistandard": _JsLinter("semistandard"),
    "ts-standard": _JsLinter("ts-standard"),
    "oxlint": _JsLinter(
        "oxlint", "--format unix", "--fix-suggestions --fix-dangerously", "--format -f", r"\.oxlintrc\.json"
    ),
    "biome": _JsLinter(
        "@biomejs/biome",
        "--reporter=github --max-diagnostics=9999",
        with_value="--reporter --max-diagnostics",
        settings=r"biome\.jsonc?",
        usual="check .",
    ),
    "prettier": _JsLinter(
        "prettier",
        "--check",
        "-w -c --check -l --list-different",
        "--log-level --loglevel",
        settings=r"\.prettierrc(?:\.\w+)?|prettier\.config\.[cm]?[jt]s",
        key="prettier",
        usual="'**/*.{js,jsx,mjs,cjs,ts,tsx}'",
    ),
    "tsc": _JsLinter("typescript", _TYPESCRIPT, "--noEmit --pretty true false", settings=r"tsconfig\.json"),
    "vue-tsc": _JsLinter("vue-tsc", _TYPESCRIPT, "--noEmit --pretty true false"),
    "tsd": _JsLinter("tsd"),
}
# Prettier reads every kind of file, and before version 3 it ignores no .gitignore.
_NOT_FOR_PRETTIER = "'!.venv' '!**/.*_cache' '!coverage'"


@dataclass(frozen=True)
class Lint:
    program: str
    arguments: tuple[str, ...]
    """As they are written, without those that ours replace."""
    variables: str = ""


def as_lint(command: str, *, may_emit: bool = False) -> Lint | None:
    """None unless it plainly runs a linter. A `tsc` that writes files is a build, unless `may_emit`."""
    command = command.strip().removesuffix("| snazzy")
    start = _LAUNCHER.match(command)
    if not (start and (words := plain_words(command[start.end() :])) and (tool := _TOOLS.get(words[0]))):
        return None
    program, *given = words
    if tool.options == _TYPESCRIPT and ("-w" in given or not (may_emit or "--noEmit" in given)):
        return None
    if program == "biome" and given[:1] not in (["check"], ["lint"], ["format"], ["ci"]):
        return None
    arguments = read_only(given, f"{_WRITING} {tool.flags}", tool.with_value)
    return None if arguments is None else Lint(program, tuple(arguments), start["variables"])


async def find_linters(
    project: JsProject, split_off: Sequence[Lint], entangled: Sequence[str], *, is_berry: bool
) -> tuple[Check, ...]:
    """`split_off` were steps of the test script. The programs in `entangled` get no check of their own."""
    lints = list(dict.fromkeys(split_off))
    automated = [as_lint(each.text) for each in await automated_commands(project.folder) if not each.is_hook]
    used = [*_in_scripts(project), *filter(None, automated)]
    for lint in (*used, *_configured(project, used)):
        if lint.program in entangled:
            continue
        others = [each for each in lints if each.program == lint.program]
        # Each of TypeScript's projects has files of its own.
        most = MOST_RUNS_OF_A_TOOL if lint.program == "tsc" and lint in used else 1
        if (
            _TOOLS[lint.program].package in project.top.dependencies
            and len(others) < most
            and lint not in others
        ):
            lints.append(lint)
    seen: Counter[str] = Counter()
    checks = []
    for lint in lints:
        seen[lint.program] += 1
        name = lint.program if seen[lint.program] == 1 else f"{lint.program}-{seen[lint.program]}"
        checks.append(Check(name=name, run=_command(lint, is_berry=is_berry), lint=True))
    return tuple(checks)


def _in_scripts(project: JsProject) -> Iterator[Lint]:
    scripts = project.top.scripts
    names = [name for name in list(scripts)[:MOST_SCRIPTS] if _CHECKING_SCRIPT.search(name[:100])]
    for name in sorted(names, key=lambda name: (bool(_MENDING_SCRIPT.search(name)), name != "lint")):
        for command in scripts[name].split("&&", MOST_SCRIPTS)[:MOST_SCRIPTS]:
            if command.strip().startswith("cd "):
                break
            if lint := as_lint(command, may_emit=not re.search("build|gen|emit", name)):
                yield lint


def _configured(project: JsProject, used: Sequence[Lint]) -> Iterator[Lint]:
    """Tools with settings at the top. In a workspace, those may only be what its members extend."""
    at_top = [path for path in project.folder.paths if "/" not in path]
    # XO runs ESLint and Prettier itself, with settings of its own, and Biome takes the place of both.
    is_replaced = any(lint.program in ("xo", "biome") for lint in used)
    for program, tool in _TOOLS.items():
        if (program == "tsc" and project.members) or (is_replaced and program in ("eslint", "prettier")):
            continue
        if program == "tsc" and "vue-tsc" in project.top.dependencies:
            continue
        if any(re.fullmatch(tool.settings, name) for name in at_top) or (
            tool.key and project.top.get(tool.key)
        ):
            yield Lint(program, tuple(tool.usual.split()))


def _command(lint: Lint, *, is_berry: bool) -> str:
    # Only Yarn itself can start the programs of a Plug'n'Play install.
    program = f"yarn run -B {lint.program}" if is_berry else f"node_modules/.bin/{lint.program}"
    ignored = _NOT_FOR_PRETTIER * (lint.program == "prettier")
    return lint.variables + " ".join(
        filter(None, [program, *lint.arguments, ignored, _TOOLS[lint.program].options])
    )
