"""The check that runs a project's tests, with their names where the runner can give them."""

import re
from dataclasses import dataclass
from shlex import join

from core.config.checks import LONGEST_COMMAND, Check
from core.environment.managers.javascript.lifecycle import INSTALLS
from core.environment.managers.javascript.package import MANAGERS, Package, split_commands
from core.environment.managers.javascript.project import Project
from core.text import headline

REPORT = ".threadsmith-node.xml"
LONGEST_QUOTE = 100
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
_LINTS = re.compile(
    r"(?:eslint|xo|(?:semi|ts-)?standard|snazzy|jshint|oxlint|biome|prettier|tsd|tstyche|flow)(?: |$)"
    r"|tsc .*--noEmit"
)
_CHAIN = re.compile(
    r"""(?=\w.{0,999}$)(?!.*(?:\bcd |watch))(?:[\w =:,./*@-]|'[^'&]*'|"[^"&]*"|&&(?= *\w))+"""
)
_NO_BROWSER = "The tests need a browser, which setup doesn't download. Set `image` to one that has it."


@dataclass(frozen=True)
class Suite:
    runner: str
    """The manager that runs scripts. npm if it can, since it is there whoever made node_modules."""
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()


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


def infer_suite(project: Project, runner: str) -> Suite:
    top = project.top
    if script := test_script(top):
        notes = (_NO_BROWSER,) if _needs_browser(top, script) else ()
        whole = Suite(runner, (_from_script(project, script, runner),), notes)
        return _step_by_step(project, script, runner) or whole
    tested = [
        member.folder
        for member in project.members
        if test_script(member) == "test" and not _needs_browser(member, "test")
    ]
    if not tested:
        return Suite(runner, tuple(filter(None, [_without_script(project, runner)])))
    fitting = tested
    while len(join(fitting)) > LONGEST_COMMAND - 200:
        fitting = fitting[:-1]
    # One check for them all, so that a member without tests doesn't leave the change unverified.
    each = f'(cd "$folder" && {_run(runner, "test")}) || failed=1'
    run = f"failed=0\nfor folder in {join(fitting)}; do\n  {each}\ndone\nexit $failed"
    left_out = (
        f"The tests of only {len(fitting)} of {len(tested)} packages are run. Add a `test` script at the top."
    )
    return Suite(runner, (Check(name=runner, run=run),), (left_out,) if fitting != tested else ())


def _step_by_step(project: Project, script: str, runner: str) -> Suite | None:
    """For a script such as `xo && jest && playwright test`, whose other steps could hide the result."""
    package = project.top

    def commands(step: str) -> list[list[str]]:
        ran = Package(package.folder, {"scripts": package.scripts | {" ": step}}).commands(" ")
        return [words for words in ran if words[0] not in MANAGERS or words[1:2] != ["run"]]

    def has(step: str, *patterns: re.Pattern[str]) -> list[bool]:
        return [any(each.match(" ".join(words)) for each in patterns) for words in commands(step)]

    # Only Yarn itself can start the programs of a Plug'n'Play install.
    steps = [] if runner == "yarn" else _steps(package, script, runner)
    kept = [step for step in steps if not any(has(step, INSTALLS, _AUDITS, _NEEDS_BROWSER))]
    if not project.lock_file:
        # Newer packages often make a linter or the type checker fail on code that hasn't changed.
        kept.sort(key=lambda step: set(has(step, _LINTS)) == {True})
    if kept == steps or not any(_test_runner(words) for step in kept for words in commands(step)):
        return None
    left_out = headline(" && ".join(step for step in steps if step not in kept), LONGEST_QUOTE)
    note = f"The check leaves out `{left_out}`, which needs the network or a browser."
    return Suite(runner, (Check(name=runner, run=" && ".join(kept)),), (note,) if left_out else ())


def _steps(package: Package, script: str, runner: str) -> list[str]:
    """Empty unless the script plainly runs one command after another."""
    scripts, steps = package.scripts, []
    if not (scripts[script].isprintable() and _CHAIN.fullmatch(scripts[script])):
        return []
    for step in map(str.strip, scripts[script].split("&&")):
        program, *names = (word for word in step.split() if word not in ("--silent", "-s", "-n", "-l"))
        is_series = program in ("run-s", "npm-run-all") and names and set(names) <= set(scripts)
        steps += [f"{runner} run {name}" for name in names] if is_series else [step]
    before, after = (
        [f"{runner} run {name}"] * (name in scripts) for name in (f"pre{script}", f"post{script}")
    )
    return [*before, *steps, *after]


def _run(runner: str, script: str, options: str = "") -> str:
    command = f"{runner} test" if script == "test" and runner != "bun" else f"{runner} run {script}"
    return f"{command}{' --' * (runner == 'npm')} {options}" if options else command


def _from_script(project: Project, script: str, runner: str) -> Check:
    package = project.top
    text = package.scripts[script]
    is_alone = not {f"pre{script}", f"post{script}"} & set(package.scripts)
    plain = _NODE_RUNNER.fullmatch(re.sub(r" --watch(?= |$)", "", text))
    if plain and is_alone and runner != "yarn":
        # The script itself, so that the package.json which is being checked has no say.
        if "--test-reporter" in text or not project.node.fits("^18.19 || >=20.8"):
            return Check(name="node", run=plain[0])
        return Check(name="node", run=f"{plain[1]}{_NODE_REPORTERS}{plain[2]}", junit=REPORT)
    # Options go to the script's last command.
    last = split_commands(text)[-1]
    program = "" if re.search(r"\|| -- |[);]$", text) else _test_runner(last)
    is_watching = any(_WATCH.fullmatch(word) for word in last if word != "-w" or program != "jest")
    options = [_NO_WATCH[program]] if is_watching and program in _NO_WATCH else []
    options += ["--watch=false"] * (program == "ng" and not any("watch" in word for word in last))
    # A report would stand for the whole script, so another runner's tests would go uncounted.
    is_only = sum(bool(_test_runner(words)) for words in package.commands(script)) == 1
    is_reported = is_only and program in _REPORTERS and "--outputFile" not in text
    options += [_REPORTERS[program]] if is_reported else []
    has_junit = is_reported and program != "mocha"
    run = _run(runner, script, " ".join(options))
    if any(words[0] == "pnpm" and {"-r", "--recursive"} & set(words) for words in package.commands(script)):
        run = f"{_ONE_AT_A_TIME} {run}"
    return Check(name=program if has_junit else runner, run=run, junit=REPORT if has_junit else None)


def _test_runner(words: list[str]) -> str:
    program, *rest = words
    if program == "bun" and rest[:1] == ["test"]:
        return "bun"
    if program in _COVERAGE or (program in MANAGERS and program != "npm" and "run" not in rest[:1]):
        program = next((word for word in rest if word in (*_RUNNERS, "node")), "")
    if program in ("node", "tsx") and "--test" in rest:
        return "node"
    return program.lstrip("_") if program in (*_RUNNERS, "react-scripts") else ""


def _without_script(project: Project, runner: str) -> Check | None:
    paths = [path for path in project.folder.paths if _ANY_TEST.search(path) and "node_modules/" not in path]
    installed = project.top.dependencies
    prefix = "yarn " if runner == "yarn" else "npx --no -- "
    if paths and "vitest" in installed:
        return Check(name="vitest", run=f"{prefix}vitest run {_REPORTERS['vitest']}", junit=REPORT)
    if paths and "jest" in installed:
        return Check(name="jest", run=f"{prefix}jest")
    if paths and "mocha" in installed:
        return Check(name="mocha", run=f"{prefix}mocha {_REPORTERS['mocha']}")
    if paths and runner == "bun":
        return Check(name="bun", run=f"bun test {_REPORTERS['bun']}", junit=REPORT)
    if any(map(_NODE_TEST.search, paths)):
        return Check(name="node", run=f"node {_NODE_REPORTERS}", junit=REPORT)
    return None
