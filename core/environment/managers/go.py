"""Go modules and workspaces."""

import posixpath
import re
from collections.abc import Iterator
from shlex import quote

from core.config.checks import LONGEST_COMMAND, Check
from core.environment.machine import Machine
from core.environment.managers.linters import mentions
from core.environment.managers.manager import Declared, Ecosystem, Install
from core.environment.managers.manifest_parsing import MOST_MANIFESTS, code_lines, declared, locked
from core.environment.managers.toolchain_choice import (
    ToolchainChoice,
    WantedToolchain,
    at_least,
    choose,
    dotted,
    exactly,
    missing,
    numbers,
    pinned,
)
from core.environment.source import SourceTree

FETCHES_TOOLCHAINS = (1, 21)
_GOLANGCI = (".golangci.yml", ".golangci.yaml", ".golangci.toml")
# gofmt is not always on PATH, and it lists unformatted files without failing.
_GOFMT = (
    '! "$(go env GOROOT)/bin/gofmt" -l . | grep -vE "(^|/)(vendor|testdata|node_modules|[.][^/]*)/" '
    "| sed 's/$/: not formatted by gofmt/' | grep ."
)


async def detect(folder: SourceTree, machine: Machine) -> Install | None:
    is_workspace = "go.work" in folder.paths
    # Below a go.work, Go refuses every module but that workspace's, which the top already covers.
    if not is_workspace and (
        "go.mod" not in folder.paths or (folder.parent and "go.work" in folder.parent.paths)
    ):
        return None
    file = "go.work" if is_workspace else "go.mod"
    directives = list(_directives(await folder.read(file)))
    modules = _members(directives) if is_workspace else ["."]
    manifests = [posixpath.normpath(f"{module}/go.mod") for module in modules]
    packages = " ".join(quote("./..." if module == "." else f"./{module}/...") for module in modules)
    if not packages or len(packages) > LONGEST_COMMAND // 4 or len(modules) > MOST_MANIFESTS:
        problem = "go.work uses no module of this folder, or too many. Write `setup` and `checks` by hand."
        return Install("go", inputs=("/go.work",), problem=problem)

    oldest = numbers(dict(directives).get("go", ""))
    choice = await choose(machine, "go", await _wanted(folder, dict(directives), file))
    fetches_go = FETCHES_TOOLCHAINS <= choice.version < oldest
    if fetches_go:
        choice = ToolchainChoice(
            notes=(f"{file} needs Go {dotted(oldest)}, which this machine lacks, so Go fetches it.",)
        )
    requires = any(verb == "require" for verb, _ in _directives(await folder.text(*manifests)))
    downloads = requires and "vendor/modules.txt" not in folder.paths
    steps = [_download(packages)] * downloads + [_warm_up(packages)] * (not _has_c(folder))
    return Install(
        "go",
        # Named even before it exists: the first dependency needs it, and a nested module is always apart.
        lock_file="go.work.sum" if is_workspace else "go.sum",
        setup=" && ".join(["go version"] * (fetches_go and not downloads) + steps),
        relock=_relock(modules) if downloads else "",
        checks=(Check(name="go", run=f"go test -v -count=1 {packages}"),),
        linters=await _linters(folder, packages),
        inputs=("**/go.mod", "**/go.sum", "/go.work", "/go.work.sum"),
        env={"GOTOOLCHAIN": "local"} if choice.notes and not fetches_go else {},
        path=choice.path,
        notes=choice.notes,
        problem=await missing(machine, "go"),
    )


async def _linters(folder: SourceTree, packages: str) -> tuple[Check, ...]:
    text = await mentions(folder, *_GOLANGCI)
    signs = {
        r"\b(?i:go)\W{0,2}vet\b": Check(name="go-vet", run=f"go vet {packages}", lint=True),
        r"\b(?i:go)\W{0,2}(?:fmt|fumpt|imports)\b": Check(name="gofmt", run=_GOFMT, lint=True),
    }
    return tuple(check for sign, check in signs.items() if re.search(sign, text))


def _members(directives: list[tuple[str, str]]) -> list[str]:
    used = (posixpath.normpath(rest.strip('"`')) for verb, rest in directives if verb == "use")
    return sorted({path for path in used if path.isprintable() and path.split("/")[0] not in ("", "..")})


def _download(packages: str) -> str:
    # Downloading would fill in an incomplete go.sum unseen. Other faults of the source are for the tests.
    in_step = f"! go list -deps -test {packages} 2>&1 | grep -E 'go.sum entry|go.mod needed'"
    return f"{in_step} && go mod download -modcacherw"


def _warm_up(packages: str) -> str:
    """Compiles the tests and runs none. Otherwise each trial would compile all that they import."""
    return f"{{ go test -exec true {packages} >/dev/null 2>&1 || true; }}"


def _has_c(folder: SourceTree) -> bool:
    """The build cache goes by content, but overlooks what C files include from other folders."""
    return any(path.endswith((".c", ".h", ".cc", ".cpp", ".hpp")) for path in folder.paths)


def _relock(modules: list[str]) -> str:
    if modules == ["."]:
        return "go mod tidy"
    # Tidy knows nothing of workspaces, so it would look for a module's siblings in the registry.
    return "go mod download all"


async def _wanted(folder: SourceTree, settings: dict[str, str], file: str) -> WantedToolchain | None:
    oldest = max(numbers(settings.get(name, "")) for name in ("go", "toolchain"))
    pin, pin_file = await pinned(folder, ".go-version", "golang", "go")
    if pin and numbers(pin) >= oldest:
        return exactly("Go", numbers(pin), pin_file)
    return at_least("Go", oldest, file)


def _directives(text: str) -> Iterator[tuple[str, str]]:
    """Each line of a block, such as `require ( … )`, comes with the block's verb."""
    block = ""
    for line in code_lines(text, "//"):
        if line.endswith("("):
            block = line.removesuffix("(").strip()
        elif line == ")":
            block = ""
        else:
            verb, _, rest = f"{block} {line}".strip().partition(" ")
            yield verb, rest


def read_manifest(text: str) -> Declared:
    entries, layout = [], []
    for verb, rest in _directives(text):
        name, _, wanted = rest.partition(" ")
        if verb == "require":
            entries.append((name.strip('"'), wanted))
        elif verb in ("replace", "exclude"):
            entries.append((f"{name} ({verb})", wanted))
        elif verb in ("go", "toolchain", "use", "tool"):
            layout.append(f"{verb} {rest}")
    return declared(entries, sorted(layout))


def read_sums(text: str) -> Declared:
    return locked(filter(None, map(str.strip, text.splitlines())))


ECOSYSTEM = Ecosystem(
    ("go.mod", "go.work"),
    detect,
    readers={
        "go.mod": read_manifest,
        "go.work": read_manifest,
        "go.sum": read_sums,
        "go.work.sum": read_sums,
    },
    failures={
        r"missing go\.sum entry|updates to go\.(?:mod|sum) needed": (
            "go.mod and go.sum are out of date. Run `go mod tidy` and commit both."
        ),
        r"verifying (\S{1,200}): checksum mismatch": (
            r"The download of \1 doesn't match go.sum. Find out why before you change go.sum."
        ),
        r"requires go >= ([\d.]{1,20})|download go([\d.]{1,20}) for": (
            r"The project needs Go \1\2, which this machine lacks. Install it, or set `image`."
        ),
        r"errors parsing (?:\S{0,200}/)?(go\.(?:mod|work)):\s+(.{1,200})": (
            r"\1 can't be read (\2). Correct it, or install the newer Go that it was written for."
        ),
        r"go: .{0,500}(?:401 Unauthorized|could not read Username)|\treading \S{1,500}: 401 Unauthorized": (
            "A Go module needs credentials. Write a `setup` that uses them, and name them in `setup_secrets`."
        ),
    },
)
