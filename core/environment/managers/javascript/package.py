"""One package.json: what it asks for, and the commands that its scripts run."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from core.environment.managers.manager import Declared

MANAGERS = ("npm", "pnpm", "yarn", "bun")
LONGEST_SCRIPT = 5000
MOST_FOLLOWED_SCRIPTS = 200
_GROUPS = {
    "dependencies": "",
    "devDependencies": " (dev)",
    "optionalDependencies": " (optional)",
    "peerDependencies": " (peer)",
}
_INSTALL_SETTINGS = (
    *("overrides", "resolutions", "pnpm", "catalog", "catalogs", "patchedDependencies", "installConfig"),
    *("trustedDependencies", "allowScripts", "dependenciesMeta", "peerDependenciesMeta", "packageManager"),
)
_SCRIPT_RUNNERS = ("npm-run-all", "npm-run-all2", "run-s", "run-p", "concurrently", "nr")
_WRAPPERS = ("npx", "bunx", "cross-env", "env", "exec")


@dataclass(frozen=True)
class Package:
    folder: str
    """From the folder that is installed, which is "."."""
    fields: Mapping[str, Any]

    @classmethod
    def parse(cls, text: str, folder: str = ".") -> "Package":
        """Raises ValueError with the cause."""
        try:
            fields = json.loads(text.removeprefix("\ufeff"))
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        if not isinstance(fields, dict):
            raise ValueError("it holds no object")
        return cls(folder, fields)

    def get(self, *keys: str) -> Any:
        value: Any = self.fields
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def text(self, *keys: str) -> str:
        value = self.get(*keys)
        return value.strip() if isinstance(value, str) else ""

    def table(self, key: str) -> dict[str, str]:
        entries = self.get(key) if isinstance(self.get(key), dict) else {}
        return {name: value.strip() for name, value in entries.items() if isinstance(value, str)}

    def dev_engine(self, kind: str) -> "Package":
        """The first entry of that kind in devEngines, which may hold one or a list."""
        entry = self.get("devEngines", kind)
        entry = entry[0] if isinstance(entry, list) and entry else entry
        return Package(self.folder, entry if isinstance(entry, dict) else {})

    def path(self, name: str) -> str:
        return name if self.folder == "." else f"{self.folder}/{name}"

    @property
    def name(self) -> str:
        return self.text("name")

    @property
    def scripts(self) -> dict[str, str]:
        return self.table("scripts")

    @property
    def dependencies(self) -> dict[str, str]:
        return {name: wanted for group in reversed(_GROUPS) for name, wanted in self.table(group).items()}

    def commands(self, script: str, *, with_pre_and_post: bool = True) -> list[list[str]]:
        """The words of each command that running the script runs, through the scripts that it calls."""
        scripts, found = self.scripts, []
        names = [f"pre{script}", script, f"post{script}"] if with_pre_and_post else [script]
        for name in names:
            for words in split_commands(scripts.get(name, "")):
                others = (each for each in called_scripts(words, scripts) if each != name)
                called = list(islice(others, MOST_FOLLOWED_SCRIPTS))
                found += [] if called else [words]
                around = (f"{when}{each}" for each in called for when in ("pre", "", "post"))
                new = (each for each in around if each in scripts and each not in names)
                names += islice(dict.fromkeys(new), MOST_FOLLOWED_SCRIPTS - len(names))
                # A manager is needed even where it only calls another script.
                found += [[words[0], "run", *called]] if called and words[0] in MANAGERS else []
        return found


def split_commands(script: str) -> list[list[str]]:
    """Each without the variables and wrappers before its program."""
    lexer = shlex.shlex(script[:LONGEST_SCRIPT].replace("\n", ";"), posix=True, punctuation_chars="();|&")
    lexer.whitespace_split, lexer.commenters = True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and not word.strip("();|&"):
                commands.append([])
            elif commands[-1]:
                commands[-1].append(word)
            elif word not in _WRAPPERS and not re.match(r"\w+=|-", word):
                commands[-1].append(re.sub(r"^(?:\./)?node_modules/(?:\S*/)?bin/|^\S*\.bin/", "", word))
    except ValueError:
        return [script[:LONGEST_SCRIPT].split()]
    return [words for words in commands if words]


def called_scripts(words: list[str], scripts: Mapping[str, str]) -> Iterator[str]:
    program, *rest = words
    names = [word for word in rest if not word.startswith("-")]
    if program in _SCRIPT_RUNNERS:
        patterns = [re.sub(r"^(?:npm|pnpm|yarn|bun)(?::| (?:run )?)", "", name) for name in names]
        yield from (name for each in patterns for name in scripts if fnmatchcase(name, each))
    elif program == "node" and "--run" in rest:
        yield from (name for name in names[:1] if name in scripts)
    elif program in MANAGERS and not any(
        re.match(r"-[rwFC]$|--(?:recur|works|filter|prefix|cwd)", w) for w in rest
    ):
        if is_explicit := names[:1] in (["run"], ["run-script"]):
            names = names[1:]
        if names and (prefix := re.match(r"/\^?([\w:-]++).*/$", names[0])):
            yield from (name for name in scripts if name.startswith(prefix[1]))
        elif is_explicit or program != "bun":
            yield from (name for name in names[:1] if name in scripts)


def read_package_json(text: str) -> Declared:
    package = Package.parse(text)
    wanted = {
        f"{name}{label}": version
        for group, label in _GROUPS.items()
        for name, version in package.table(group).items()
    }
    for key in _INSTALL_SETTINGS:
        wanted |= setting_entries(key, package.get(key))
    for key in ("catalog", "catalogs"):
        wanted |= setting_entries(key, package.get("workspaces", key))
    return Declared(wanted, [package.get(key) for key in ("name", "bin", "workspaces")])


def setting_entries(key: str, value: object) -> dict[str, str]:
    """A table such as `overrides` gets a line for each of its packages."""
    named = (
        {f"{name} ({key})": each for name, each in value.items()} if isinstance(value, dict) else {key: value}
    )
    return {
        name: each if isinstance(each, str) else json.dumps(each, sort_keys=True, default=str)
        for name, each in named.items()
        if each is not None
    }
