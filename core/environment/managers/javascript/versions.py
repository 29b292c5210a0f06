"""npm's version ranges, and the Node that a project asks for."""

import re
from collections import Counter
from dataclasses import dataclass

import nodesemver

from core.environment.machine import Machine, Toolchain
from core.environment.managers.javascript.package import Package
from core.environment.source import SourceTree

MOST_RANGES = 200
_RANGE = re.compile(r"[\dxX*v.^~<>=| -]{1,100}")
_ENGINE = re.compile(r"""engines"?: \{\s{0,20}"?node"?: ['"]?([^'",}\n]{1,100})""")
_LTS = {"erbium": 12, "fermium": 14, "gallium": 16, "hydrogen": 18, "iron": 20, "jod": 22, "krypton": 24}


def is_range(text: str) -> bool:
    return bool(_RANGE.fullmatch(text) and nodesemver.valid_range(text, False))


def satisfies(version: str, wanted: str) -> bool:
    return is_range(wanted) and bool(nodesemver.satisfies(version, wanted, False))


@dataclass(frozen=True)
class NodeChoice:
    toolchain: Toolchain | None = None
    """None in an image, and on a machine without Node."""
    path: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def fits(self, wanted: str) -> bool:
        return not self.toolchain or satisfies(self.toolchain.version, wanted)


async def choose_node(folder: SourceTree, package: Package, machine: Machine) -> NodeChoice:
    usual, pins = await machine.usual("node"), await _pins(folder, package)
    if not pins or (usual and satisfies(usual.version, pins[0][1])):
        return NodeChoice(usual)
    place, wanted = pins[0]
    # Failing the very version, one of its major release is the closest. Then comes what else is allowed.
    major = re.fullmatch(r"v?(\d{1,9})(?:\.[\d.]*)?", wanted)
    ranges = [wanted, *([major[1]] if major else []), *(each for _, each in pins[1:])]
    found = await machine.versions("node")
    chosen = next((node for each in ranges for node in found if satisfies(node.version, each)), usual)
    if not chosen:
        return NodeChoice()
    path = () if chosen == usual else (str(chosen.folder),)
    if satisfies(chosen.version, wanted):
        return NodeChoice(chosen, path)
    note = f"{place} asks for Node {wanted}, which this machine lacks, so Node {chosen.version} is used."
    is_close = major and satisfies(chosen.version, major[1])
    return NodeChoice(chosen, path, (note if is_close else f"{note} Install that version, or set `image`.",))


def unmet_engines(node: NodeChoice, lock: str) -> tuple[str, ...]:
    """npm's and pnpm's lock files say which Node each package wants."""
    wanted = Counter(found.strip() for found in _ENGINE.findall(lock)).most_common(MOST_RANGES)
    unmet = next((each for each, _ in wanted if is_range(each) and not node.fits(each)), None)
    if not (unmet and node.toolchain):
        return ()
    return (
        f"Some locked packages need Node {unmet}, and this machine has Node {node.toolchain.version}. "
        "Install a newer one, or set `image`.",
    )


async def _pins(folder: SourceTree, package: Package) -> list[tuple[str, str]]:
    """Where each is written and its range, the strongest first. Names such as lts/* pin nothing."""
    pins = []
    for source in filter(None, (folder, folder.parent)):
        for name in (".nvmrc", ".node-version"):
            line = re.search(r"^[ \t]*([^#\s]+)", await source.read(name), re.MULTILINE)
            pins += [(name, str(_LTS.get(line[1].lower().removeprefix("lts/"), line[1])))] if line else []
        line = re.search(r"^node(?:js)?[ \t]+(\S+)", await source.read(".tool-versions"), re.MULTILINE)
        pins += [(".tool-versions", line[1])] if line else []
    runtime = package.dev_engine("runtime")
    pins += [
        ("`volta` in package.json", package.text("volta", "node")),
        ("`devEngines` in package.json", runtime.text("version") if runtime.name == "node" else ""),
        ("`engines` in package.json", package.text("engines", "node")),
    ]
    return [(place, wanted.removeprefix("v")) for place, wanted in pins if is_range(wanted)]
