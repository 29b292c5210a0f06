"""Ruby projects with a Gemfile. That is a program, so it is only skimmed."""

import re

from core.config.checks import Check
from core.environment.machine import Machine
from core.environment.managers.manager import Declared, Ecosystem, Install
from core.environment.managers.manifest_parsing import code_lines, declared, locked
from core.environment.managers.toolchain_choice import choose, exactly, missing, numbers, pinned
from core.environment.source import SourceTree

REPORT = ".threadsmith-rspec.xml"
_EVERY_TEST = (
    """ruby -Ilib -Itest -e 'Dir["./test/**/{test_*,*_test}.rb"].sort.each { |file| require file }'"""
)
_GEM = re.compile(
    r"""(?:(?:^|[{;] )gem|\.add_(?:runtime_|(development)_)?dependency)[ (]+(?:["']|%q<)([\w.-]+)["'>](.*)"""
)
_NEEDS_GEMS = re.compile(
    r"^[^#\n]*(?:(?:^|[{;])[ \t]*gem[ (]|add_\w{0,20}dependency|eval_gemfile)", re.MULTILINE
)
_TEST_TASK = re.compile(
    r"TestTask\.(?:new|create)(?:[ (]+:test\b|\s+(?:do\b|\{)|\s*$)|task[ (]+:?test\b", re.MULTILINE
)
_OPENS_BLOCK = re.compile(r"^(?:if|unless|case|begin|def)\b|\bdo(?: \|[^|]*\|)?$")
_SOURCES = re.compile(r"(?:source|git|github|path|gemspec|eval_gemfile|plugin)\b|.*\.add_\w*dependency|gem\b")


async def detect(folder: SourceTree, machine: Machine) -> Install | None:
    # Apps and sites in other languages keep a Gemfile for tools such as CocoaPods or Jekyll.
    if "Gemfile" not in folder.paths or not any(
        re.match(r"(?:lib|app|test|spec)/.*\.rb$", p) for p in folder.paths
    ):
        return None
    gemspecs = sorted(path for path in folder.paths if path.endswith(".gemspec") and "/" not in path)
    manifests = await folder.text("Gemfile", *gemspecs)
    has_lock = "Gemfile.lock" in folder.paths
    has_gems = bool(_NEEDS_GEMS.search(manifests))
    local = " --local" if any(path.startswith("vendor/cache/") for path in folder.paths) else ""
    setup = (
        f"BUNDLE_FROZEN=true bundle install{local}"
        if has_lock
        else f"bundle install{local} && rm -f Gemfile.lock"
    )
    pin, file = await pinned(folder, ".ruby-version", "ruby")
    if found := re.search(r"""^ruby[ (]+["'](\d[\d.]*)["']""", manifests, re.MULTILINE):
        pin, file = found[1], "Gemfile"
    choice = await choose(machine, "ruby", exactly("Ruby", numbers(pin), file))
    # With no gem to load, tests use what comes with Ruby, which Bundler would hide.
    prefix = "bundle exec " if has_gems else ""
    rakefile = await folder.read("Rakefile")
    return Install(
        "bundler",
        lock_file="Gemfile.lock" if has_lock else None,
        setup=setup if has_gems else "",
        relock="bundle lock" if has_lock and has_gems else "",
        build=f"{prefix}rake compile" if "ExtensionTask" in rakefile else "",
        checks=_checks(folder, prefix, manifests + await folder.read("Gemfile.lock"), rakefile),
        inputs=("/Gemfile", "/Gemfile.lock", "**/*.gemspec", "/.bundle/config", "/vendor/cache/*.gem"),
        # The machine's own folder for gems is read-only.
        env={"BUNDLE_PATH": "~/.gems"} if has_gems else {},
        path=choice.path,
        notes=choice.notes,
        problem=await missing(machine, "ruby", *["bundle"] * has_gems),
    )


def _checks(folder: SourceTree, prefix: str, gems: str, rakefile: str) -> tuple[Check, ...]:
    checks = []
    has_specs = any(re.match(r"spec/.*_spec\.rb$", path) for path in folder.paths)
    if has_specs and re.search(r"^[^#\n]*rspec_junit_formatter", gems, re.MULTILINE):
        formats = f"--format progress --format RspecJunitFormatter --out {REPORT}"
        checks.append(Check(name="rspec", run=f"{prefix}rspec {formats}", junit=REPORT))
    elif has_specs and ("rspec" in gems or ".rspec" in folder.paths):
        checks.append(Check(name="rspec", run=f"{prefix}rspec"))
    has_tests = any(
        re.match(r"test/(?:.*/)?(?:test_(?!helper\.)[^/]*|[^/]*_test)\.rb$", p) for p in folder.paths
    )
    has_rake = not prefix or re.search(r"^[^#\n]*\brake\b", gems, re.MULTILINE)
    if has_tests and {"bin/rails", "config/application.rb"} <= set(folder.paths):
        checks.append(Check(name="rails", run=f"{prefix}ruby bin/rails test"))
    elif (has_tests or not checks) and has_rake and _TEST_TASK.search(rakefile):
        checks.append(Check(name="rake", run=f"{prefix}rake test"))
    elif has_tests:
        checks.append(Check(name="ruby", run=f"{prefix}{_EVERY_TEST}"))
    return tuple(checks)


def read_gemfile(text: str) -> Declared:
    """Also reads a gemspec."""
    entries: list[tuple[str, str]] = []
    blocks: list[list[str]] = []
    for line in "\n".join(code_lines(text, "#")).replace(",\n", ", ").splitlines():
        if gem := _GEM.search(line):
            groups = ", ".join([gem[1]] if gem[1] else [name for block in blocks[-3:] for name in block])
            wanted = re.sub(r"""["'()\[\]]|\.freeze""", "", gem[3]).strip(", ")
            entries.append((f"{gem[2]} ({groups})" if groups else gem[2], wanted))
        elif _SOURCES.match(line):
            entries.append((line.replace('"', "'"), "declared"))
        if _OPENS_BLOCK.search(line):
            blocks.append(re.findall(r"""[:"'](\w+)""", line[:200]) if line.startswith("group") else [])
        elif line == "end" and blocks:
            blocks.pop()
    return declared(entries)


def read_lock(text: str) -> Declared:
    """PATH and DEPENDENCIES are left out, since they repeat the project's own version."""
    entries, section = [], ""
    for line in filter(str.strip, text.splitlines()):
        if not line.startswith(" "):
            section = line.strip()
        elif section in ("GEM", "GIT", "PLATFORMS", "BUNDLED WITH") or "sha256=" in line:
            entries.append(line.rstrip())
    return locked(entries)


ECOSYSTEM = Ecosystem(
    ("Gemfile",),
    detect,
    readers={"Gemfile": read_gemfile, "*.gemspec": read_gemfile, "Gemfile.lock": read_lock},
    failures={
        r"Your bundle only supports platforms[\s\S]{0,300}?local\s+platform\s+is\s+([\w-]{1,50})": (
            r"Gemfile.lock lacks this machine's platform. Run `bundle lock --add-platform \1` and commit it."
        ),
        r"in deployment mode after changing|frozen\s+mode\s+is\s+set": (
            "Gemfile.lock disagrees with the Gemfile. Run `bundle lock` and commit Gemfile.lock."
        ),
        r"Your Ruby version is ([\d.]{1,20}), but your Gemfile specified (.{1,50})": (
            r"The Gemfile needs Ruby \2, and this machine has \1. Install that version, or set `image`."
        ),
        r"(?:requires ruby version|depends on Ruby) ([<>=~ ]{1,4}[\d.]{1,20})": (
            r"A gem needs Ruby \1, which this machine lacks. Install it, or set `image`."
        ),
        r"Failed to build gem native extension[\s\S]*?error occurred while installing (\S{1,100})": (
            r"The gem \1 can't be compiled here. Install Ruby's headers and its libraries, or set `image`."
        ),
        r"Authentication is required for (\S{1,200})\.|Bad username or password for (\S{1,200})\.": (
            r"\1\2 wants credentials. Name Bundler's variable for that host in `setup_secrets`."
        ),
        r"There was an error (?:parsing|while loading) `([^`]{1,100})`": (
            r"Bundler can't read \1. Correct that file."
        ),
    },
)
