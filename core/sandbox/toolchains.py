"""Works out from the service's PATH which folders hold toolchains, and what they need to run."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
MOST_FOLDERS = 200
_DISTRIBUTION = frozenset(map(Path, ("/usr/bin", "/usr/sbin", "/bin", "/sbin")))
_PROGRAM_FOLDERS = frozenset({"bin", "sbin", "condabin", "shims"})
_PREFIX_PARTS = ("bin", "sbin", "lib", "lib64", "libexec", "include", "share", "boot", "pyvenv.cfg")
# A folder that holds one of these is an installation and nothing else, so all of it is shown.
_INSTALLATION_MARKS = (
    *("conda-meta", "Cellar", "pkg/tool", "lib/modules", "lib/rustlib", "nvm.sh", "bin/sdkman-init.sh"),
    *("libexec/pyenv", "libexec/rbenv", "libexec/nodenv", "libexec/goenv", "libexec/jenv", "tools/image"),
)
# Each variable, with the value it has by default under the home folder, and a program that needs it.
_HOMES = {
    "RUSTUP_HOME": (".rustup", "rustup"),
    "ASDF_DATA_DIR": (".asdf", "asdf"),
    "MISE_DATA_DIR": (".local/share/mise", "mise"),
    "VOLTA_HOME": (".volta", "volta"),
}
_LOCATIONS = ("JAVA_HOME", "GOROOT", "DOTNET_ROOT", "NVM_DIR", "ASDF_DIR", "CONDA_PREFIX")
_PIP_HOOK = "pyenv.d/exec/pip-rehash.bash"
_CHOICES = ("PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "RUSTUP_TOOLCHAIN")


@dataclass(frozen=True)
class Toolchains:
    paths: frozenset[Path]
    """What must be visible."""
    roots: frozenset[Path]
    """Where their credential files would be."""
    env: Mapping[str, str]
    tool_versions: str
    """The operator's default versions for asdf and mise."""
    hooks: tuple[Path, ...]
    """Scripts to switch off: they write to the toolchain after an install, and fail it when they can't."""


def find_toolchains(environ: Mapping[str, str], home: Path) -> Toolchains:
    entries = [*environ.get("PATH", "").split(os.pathsep), *SYSTEM_PATH]
    search = [path for path in dict.fromkeys(map(_absolute, filter(os.path.isabs, entries))) if _is_dir(path)]
    programs = _with_link_targets(search)
    homes = dict(_homes(environ, home, search))
    paths = {path for program in programs for path in _installation(program, home)} | set(homes.values())
    env = {name: environ[name] for name in _CHOICES if name in environ}
    env |= {name: str(path) for name, path in homes.items()}
    env["PATH"] = os.pathsep.join(map(str, search))
    roots = paths | {program.parent for program in programs}
    hooks = {hook.resolve() for path in paths if os.access(hook := path / _PIP_HOOK, os.R_OK)}
    return Toolchains(frozenset(paths), frozenset(roots), env, _tool_versions(home), tuple(hooks))


def _with_link_targets(search: list[Path]) -> list[Path]:
    """pipx, uv and virtual environments put links on PATH that lead into other installations."""
    found = dict.fromkeys(search)
    queue = list(search)
    while queue and len(found) < MOST_FOLDERS:
        for target in _leads(queue.pop(0)):
            if target not in found:
                found[target] = None
                queue.append(target)
    return list(found)


def _leads(path: Path) -> Iterator[Path]:
    if path in _DISTRIBUTION:
        return
    with suppress(OSError):
        yield Path(os.path.realpath(path))
        for link in path.iterdir() if path.is_dir() else [path]:
            if link.is_symlink() and os.access(link, os.X_OK) and link.is_file():
                target = _absolute(link.parent / link.readlink())
                yield target.parent if target.parent.name in _PROGRAM_FOLDERS else target
        # A virtual environment made with copies has no link to its interpreter.
        for line in (path.parent / "pyvenv.cfg").read_text(errors="replace").splitlines():
            key, _, value = map(str.strip, line.partition("="))
            if key == "home" and value.startswith("/"):
                yield _absolute(value)


def _installation(program: Path, home: Path) -> list[Path]:
    if program.is_relative_to("/nix/store"):
        return [Path("/nix/store")]
    shared = {home, *home.parents, home / ".local", Path("/usr"), Path("/usr/local")}
    owners = [folder for folder in program.parents if folder not in shared and _is_installation(folder)]
    prefix = program.parent
    if owners:
        return [owners[-1]]
    if prefix == home / ".local":
        # Its `share` holds keyrings and the data of every desktop program.
        return [program, prefix / "lib"]
    if program.name in _PROGRAM_FOLDERS and prefix not in shared:
        return [program, *(prefix / part for part in _PREFIX_PARTS)]
    return [program]


def _is_installation(folder: Path) -> bool:
    manages_versions = _is_dir(folder / "shims") and any(
        _is_dir(folder / n) for n in ("versions", "installs")
    )
    return manages_versions or any(os.access(folder / mark, os.F_OK) for mark in _INSTALLATION_MARKS)


def _homes(environ: Mapping[str, str], home: Path, search: list[Path]) -> Iterator[tuple[str, Path]]:
    """Commands get another HOME, so each version manager must be told where its files are."""
    for name, (default, program) in _HOMES.items():
        folder = _absolute(environ.get(name) or home / default)
        in_use = any(entry.is_relative_to(folder) or os.access(entry / program, os.X_OK) for entry in search)
        if in_use and _is_dir(folder):
            yield name, folder
    for name in _LOCATIONS:
        if environ.get(name, "").startswith("/"):
            yield name, _absolute(environ[name])
    for entry in search:
        for manager in ("pyenv", "rbenv", "nodenv", "goenv", "jenv"):
            if entry.name == "shims" and entry.parent.name.lstrip(".") == manager:
                yield f"{manager.upper()}_ROOT", entry.parent


def _tool_versions(home: Path) -> str:
    with suppress(OSError):
        return (home / ".tool-versions").read_text(errors="replace")
    with suppress(OSError, ValueError):
        # Only the versions: the rest of this file may hold secrets.
        tools = tomllib.loads((home / ".config/mise/config.toml").read_text()).get("tools", {})
        return "".join(f"{tool} {version}\n" for tool, version in tools.items() if isinstance(version, str))
    return ""


def _absolute(path: str | Path) -> Path:
    return Path("/", os.path.normpath(path).lstrip("/"))


def _is_dir(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_dir()
