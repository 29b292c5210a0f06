"""The check that runs a project's tests, with their names where the runner can give them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from shlex import join, quote

from core.config.checks import LONGEST_COMMAND, Check
from core.environment.managers.javascript.lifecycle import INSTALLS
from core.environment.managers.javascript.linters import Lint, as_lint
from core.environment.managers.javascript.package import MANAGERS, Package, called_scripts, split_commands
from core.environment.managers.javascript.project import JsProject
from core.text import headline

REPORT = ".threadsmith-node.xml"
LONGEST_QUOTE = 100
MOST_STEPS = 30
_TEST_SCRIPTS = ("test", "test:unit", "test:ci", "test:run", "test-unit", "tests", "unit", "vitest", "jest")
_NODE_TEST = re.compile(r"(?:^test/.*|[._-]test)\.[cm]?js$")
_ANY_TEST = re.compile(r"(?:^test/.*|__tests__/.*|[._-](?:test|spec))\.[cm]?[jt]sx?$")
_NODE_RUNNER = re.compile(r"(node (?:[\w=./@-]+ ){0,10}?)--test((?: [^\n\0;&|<>$`\ud800-\udfff]{0,500})?)")
_NODE_REPORTERS = (
    "--test --test-reporter=tap --test-reporter-destination=stdout "
    f"--test-reporter=junit --test-reporter-destination={REPORT}"
)
_RUNNERS = (
    "vitest",
    "jest",
    "mocha",
    "_mocha",
    "ava",
    "tap",
    "tape",
    "uvu",
    "jasmine",
    "karma",
    "borp",
    "ng",
)
_COVERAGE = ("c8", "nyc", "dotenv")
_REPORTERS = {
    "vitest": f"--reporter=default --reporter=junit --outputFile.junit={REPORT}",
    "bun": f"--reporter=junit --reporter-outfile={REPORT}",
    # Its JUnit reporter prints nothing for people, and writes invalid XML for a control character.
    "mocha": "--reporter tap",
}
_NAMING = {"jest": "--verbose", "react-scripts": "--verbose"}
# With these, one old failure would hide every test after it.
_BAILS = re.compile(
    r"""(?:^|[\s"'{,])(?:--bail|-b|--fail-fast)\b|\b(?:bail|failFast)["']?: *(?:true|[1-9])"""
)
_NO_BAIL = {"jest": "--bail=0", "vitest": "--bail=0", "mocha": "--no-bail", "ava": "--no-fail-fast"}
_RUNNER_SETTINGS = re.compile(r"(?:jest|vitest|vite|ava)\.config\.\w+|\.mocharc\.\w+|test/mocha\.opts")
# Else pnpm puts a prefix before the lines with the counts. With bail=false too, failures would exit with 0.
_ONE_AT_A_TIME = "env {npm,pnpm}_config_workspace_concurrency=1"
_WATCH = re.compile(r"--watch(?:All)?(?:=true)?|-w|watch|dev")
_NO_WATCH = {
    "vitest": "--run",
    "jest": "--watch=false --watchAll=false",
    "react-scripts": "--watchAll=false",
    "mocha": "--no-watch",
    "ava": "--no-watch",
}
_NEEDS_BROWSER = re.compile(r".*(?:playwright test|cypress (?:run|open)|karma start|wdio run)")
_AUDITS = re.compile(r"aud |(?:npm|pnpm|yarn)\b.{0,20} audit\b")
# For those that can't be made a check of their own.
_LINTS = re.compile(r"(?:eslint|xo|standard|jshint|biome|prettier|tsd|tstyche|flow)(?: |$)|tsc .*--noEmit")
_CALL = re.compile(
    r"(?:(?:npm|pnpm|yarn|bun)(?: run| run-script)?|node --run)(?: -s| --silent)? [^\s-]\S*(?: -s| --silent)?"
    r"|(?:run-[sp]|npm-run-all2?)(?: -[nlspc]| --(?:silent|parallel|serial|sequential)| [^\s-]\S*)+"
)
_CHAIN = re.compile(
    r"""(?=\w.{0,999}$)(?!.*(?:\bcd |watch))(?:[\w =:,./*@^-]|\| snazzy|'[^'&]*'|"[^"&]*"|&&(?= *\w))+"""
)
_NO_BROWSER = "The tests need a browser, which setup doesn't download. Set `image` to one that has it."


@dataclass(frozen=True)
class JsSuite:
    runner: str
    """The manager that runs scripts. npm if it can, since it is there whoever made node_modules."""
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    lints: tuple[Lint, ...] = ()
    """Steps of the test script that its check leaves to checks of their own."""


@dataclass(frozen=True)
class _Step:
    text: str
    script: str = ""
    """The one that it runs whole, if any."""

    def commands(self, package: Package) -> list[list[str]]:
        ran = Package(package.folder, {"scripts": package.scripts | {" ": self.text}}).commands(" ")
        return [words for words in ran if words[0] not in MANAGERS or words[1:2] != ["run"]]


def test_script(package: Package) -> str:
    """The script's name, or empty. One that only prints, as `npm init` writes it, doesn't count."""
    real = (
        name
        for name in _TEST_SCRIPTS
        if any(
            words[0] not in ("echo", "exit", "true")
            for words in split_commands(package.scripts.get(name, ""))
        )
    )
    return min(real, key=lambda name: _needs_browser(package, name), default="")


def _needs_browser(package: Package, script: str) -> bool:
    return any(_NEEDS_BROWSER.match(" ".join(words)) for words in package.commands(script))


async def infer_suite(
    project: JsProject, runner: str, entangled: Sequence[str], *, is_berry: bool
) -> JsSuite:
    """Linters are split off from the test script, but for the programs in `entangled`."""
    top = project.top
    settings = await project.folder.text(
        *sorted(filter(_RUNNER_SETTINGS.fullmatch, project.folder.paths))[:5]
    )
    bails = bool(_BAILS.search(f"{settings} {[top.get(key) for key in _NO_BAIL]}".replace("True", "true")))
    if script := test_script(top):
        notes = (_NO_BROWSER,) if _needs_browser(top, script) else ()
        whole = JsSuite(runner, (_from_script(project, script, runner, bails=bails),), notes)
        return _step_by_step(project, script, runner, entangled, bails=bails, is_berry=is_berry) or whole
    tested = [
        member.folder
        for member in project.members
        if test_script(member) == "test" and not _needs_browser(member, "test")
    ]
    if not tested:
        return JsSuite(runner, tuple(filter(None, [_without_script(project, runner)])))
    fitting = tested
    while len(join(fitting)) > LONGEST_COMMAND - 200:
        fitting = fitting[:-1]
    # One check for them all, so that a member without tests doesn't leave the change unverified.
    each = f'(cd "$folder" && {_run(runner, "test")}) || failed=1'
    run = f"failed=0\nfor folder in {join(fitting)}; do\n  {each}\ndone\nexit $failed"
    left_out = (
        f"The tests of only {len(fitting)} of {len(tested)} packages are run. Add a `test` script at the top."
    )
    return JsSuite(runner, (Check(name=runner, run=run),), (left_out,) if fitting != tested else ())


def _step_by_step(
    project: JsProject, script: str, runner: str, entangled: Sequence[str], *, bails: bool, is_berry: bool
) -> JsSuite | None:
    """For a script such as `xo && jest && playwright test`, whose other steps could hide the result."""
    package = project.top

    def has(step: _Step, *patterns: re.Pattern[str]) -> list[bool]:
        return [any(each.match(" ".join(words)) for each in patterns) for words in step.commands(package)]

    steps = _steps(package, script, with_pre_and_post=not is_berry)
    lints = {step: lint for step in steps if (lint := as_lint(step.text)) and lint.program not in entangled}
    left_out = [step for step in steps if any(has(step, INSTALLS, _AUDITS, _NEEDS_BROWSER))]
    kept = [step for step in steps if step not in left_out and step not in lints]
    if not project.lock_file:
        # Newer packages often make a linter or the type checker fail on code that hasn't changed.
        kept.sort(key=lambda step: set(has(step, _LINTS)) == {True})
    testing = [step for step in kept for words in step.commands(package) if _test_runner(words)]
    if kept == steps or not (testing or (kept and not left_out)):
        return None
    check, commands = Check(name=runner, run="true"), []
    for step in kept:
        command = _run(runner, step.script) if step.script else step.text
        if testing == [step]:
            check = _reporting(project, step, runner, bails=bails)
            command = check.run
        # Only Yarn itself can start the programs of a Plug'n'Play install.
        commands.append(
            f"yarn exec {quote(command)}" if is_berry and not command.startswith("yarn ") else command
        )
    # A script finds its own package's programs first.
    start = 'PATH="$PWD/node_modules/.bin:$PATH"; ' * bool(project.folder.parent)
    if len(run := start + " && ".join(commands)) > LONGEST_COMMAND:
        return None
    named = headline(
        " && ".join(_run(runner, each.script) if each.script else each.text for each in left_out),
        LONGEST_QUOTE,
    )
    note = f"The check leaves out `{named}`, which needs the network or a browser."
    check = check.model_copy(update={"run": run})
    return JsSuite(runner, (check,), (note,) if left_out else (), tuple(lints.values()))


def _steps(package: Package, script: str, *, with_pre_and_post: bool) -> list[_Step]:
    """Empty unless the script plainly runs one command after another. Scripts that lint are opened too."""
    scripts, opened = package.scripts, set()

    def is_plain(name: str) -> bool:
        return scripts[name].isprintable() and bool(_CHAIN.fullmatch(scripts[name]))

    def inside(name: str) -> list[_Step]:
        opened.add(name)
        steps = []
        for text in map(str.strip, scripts[name].split("&&")):
            called = called_scripts(split_commands(text)[0], scripts) if _CALL.fullmatch(text) else ()
            others = [each for each in called if each != name][: MOST_STEPS + 1]
            steps += [step for each in others for step in call(each)] if others else [_Step(text)]
        before, after = (
            call(each) if with_pre_and_post and each in scripts else []
            for each in (f"pre{name}", f"post{name}")
        )
        return [*before, *steps, *after]

    def call(name: str) -> list[_Step]:
        if name not in opened and len(opened) < MOST_STEPS:
            if as_lint(scripts[name]) and not {f"pre{name}", f"post{name}"} & set(scripts):
                return [_Step(scripts[name])]
            steps = inside(name) if is_plain(name) else []
            if any(as_lint(step.text) for step in steps):
                return steps
        return [_Step(f"npm run {quote(name)}", name)]

    steps = inside(script) if is_plain(script) else []
    return steps if len(steps) <= MOST_STEPS and all(step.text.isprintable() for step in steps) else []


def _run(runner: str, script: str, options: str = "") -> str:
    command = f"{runner} test" if script == "test" and runner != "bun" else f"{runner} run {quote(script)}"
    return f"{command}{' --' * (runner == 'npm')} {options}" if options else command


def _reporting(project: JsProject, step: _Step, runner: str, *, bails: bool) -> Check:
    """The step, asked to name its tests."""
    if step.script:
        return _from_script(project, step.script, runner, bails=bails)
    if check := _node_check(project, step.text):
        return check
    options, program = _options(step.text, is_only=True, bails=bails)
    return _named(f"{step.text} {options}".strip(), program, runner)


def _from_script(project: JsProject, script: str, runner: str, *, bails: bool) -> Check:
    package = project.top
    text = package.scripts[script]
    is_alone = not {f"pre{script}", f"post{script}"} & set(package.scripts)
    # The script itself, so that the package.json which is being checked has no say.
    if is_alone and runner != "yarn" and (check := _node_check(project, text)):
        return check
    # A report would stand for the whole script, so another runner's tests would go uncounted.
    is_only = sum(bool(_test_runner(words)) for words in package.commands(script)) == 1
    options, program = _options(text, is_only=is_only, bails=bails)
    run = _run(runner, script, options)
    if any(words[0] == "pnpm" and {"-r", "--recursive"} & set(words) for words in package.commands(script)):
        run = f"{_ONE_AT_A_TIME} {run}"
    return _named(run, program, runner)


def _named(run: str, reporting: str, runner: str) -> Check:
    return Check(name=reporting or runner, run=run, junit=REPORT if reporting else None)


def _node_check(project: JsProject, text: str) -> Check | None:
    if not (plain := _NODE_RUNNER.fullmatch(re.sub(r" --watch(?= |$)", "", text))):
        return None
    if "--test-reporter" in text or not project.node.fits("^18.19 || >=20.8"):
        return Check(name="node", run=plain[0])
    return Check(name="node", run=f"{plain[1]}{_NODE_REPORTERS}{plain[2]}", junit=REPORT)


def _options(text: str, *, is_only: bool, bails: bool) -> tuple[str, str]:
    """For the last of these commands. Also returns its runner, if that then writes a JUnit report."""
    last = next(reversed(split_commands(text)), [""])
    program = "" if re.search(r"\|| -- |[);]$", text) else _test_runner(last)
    is_watching = any(_WATCH.fullmatch(word) for word in last if word != "-w" or program != "jest")
    options = [_NO_WATCH[program]] if is_watching and program in _NO_WATCH else []
    options += ["--watch=false"] * (program == "ng" and not any("watch" in word for word in last))
    options += [_NAMING[program]] if program in _NAMING and "--verbose" not in last else []
    # Vitest refuses an option that is given twice.
    is_given = bool(_BAILS.search(" ".join(last)))
    is_undone = bails and not is_given if program == "vitest" else bails or is_given
    options += [_NO_BAIL[program]] if is_undone and program in _NO_BAIL else []
    is_reported = is_only and program in _REPORTERS and "--outputFile" not in text
    options += [_REPORTERS[program]] if is_reported else []
    return " ".join(options), program if is_reported and program != "mocha" else ""


def _test_runner(words: list[str]) -> str:
    program, *rest = words
    if program == "bun" and rest[:1] == ["test"]:
        return "bun"
    if program in _COVERAGE or (program in MANAGERS and program != "npm" and "run" not in rest[:1]):
        program = next((word for word in rest if word in (*_RUNNERS, "node")), "")
    if program in ("node", "tsx") and "--test" in rest:
        return "node"
    return program.lstrip("_") if program in (*_RUNNERS, "react-scripts") else ""


def _without_script(project: JsProject, runner: str) -> Check | None:
    paths = [path for path in project.folder.paths if _ANY_TEST.search(path) and "node_modules/" not in path]
    installed = project.top.dependencies
    prefix = "yarn " if runner == "yarn" else "npx --no -- "
    if paths and "vitest" in installed:
        return Check(name="vitest", run=f"{prefix}vitest run {_REPORTERS['vitest']}", junit=REPORT)
    if paths and "jest" in installed:
        return Check(name="jest", run=f"{prefix}jest --verbose")
    if paths and "mocha" in installed:
        return Check(name="mocha", run=f"{prefix}mocha {_REPORTERS['mocha']}")
    if paths and runner == "bun":
        return Check(name="bun", run=f"bun test {_REPORTERS['bun']}", junit=REPORT)
    if any(map(_NODE_TEST.search, paths)):
        return Check(name="node", run=f"node {_NODE_REPORTERS}", junit=REPORT)
    return None
