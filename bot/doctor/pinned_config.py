"""Writes a project's table with what was inferred filled in, so that it can take the old one's place."""

import re
import tempfile
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel

from core.config.checks import Check
from core.config.files import read_toml
from core.config.loading import Config
from core.config.projects import Project
from core.environment.plan import Plan, PlanOrigin
from core.errors import ConfigError

UNWRITTEN = (PlanOrigin.INFERRED, PlanOrigin.DRAFT)
_BEYOND_PLAIN_ASCII = re.compile(r"[^\n -~]")


def pinned_toml(config: Config, name: str, plan: Plan, checks: Sequence[Check]) -> str:
    """`checks` are those that no file defines. Empty if all is written down already. Raises ConfigError."""
    project = config.settings.projects[name]
    if not (keys := _unwritten(project, plan, checks)):
        return ""
    table = {"repo": project.repo} | _as_written(config, name) | keys
    shown = _with_texts(table, config.secrets.redact)
    text = as_inert_toml({"projects": {name: shown}})
    _require_loadable(text, name)
    return text if shown == table else f"# Put back the secrets that are hidden here.\n{text}"


def as_inert_toml(table: dict[str, Any]) -> str:
    """In plain ASCII, which drives no terminal and survives being copied from one."""
    text = tomli_w.dumps(table)
    # A string of several lines is easier to read, but it can't hold a carriage return before a newline.
    if "\\r\\n" not in text:
        text = tomli_w.dumps(table, multiline_strings=True)
    return _BEYOND_PLAIN_ASCII.sub(lambda found: _escape(ord(found[0])), text)


def _escape(code: int) -> str:
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _unwritten(project: Project, plan: Plan, checks: Sequence[Check]) -> dict[str, Any]:
    services = [_table(each) for each in plan.services]
    values = {"setup": plan.setup, "build": plan.build, "image": plan.image, "services": services}
    keys: dict[str, Any] = {
        key: each for key, each in values.items() if each and plan.origin(key) in UNWRITTEN
    }
    # With a written setup's usual patterns, it would count as another environment and be installed again.
    if plan.is_inferred and plan.setup and "lock_files" not in project.model_fields_set:
        keys["lock_files"] = list(plan.inputs)
    of_branch = {key for origin, recipe in plan.layers if origin is PlanOrigin.FILE for key in recipe.env}
    if env := {key: value for key, value in plan.env.items() if key not in {*of_branch, *project.env}}:
        keys["env"] = project.env | env
    if checks:
        keys["checks"] = [_table(each) for each in checks]
    if keys and not (plan.setup or project.setup_secrets) and plan.origin("setup") in UNWRITTEN:
        keys = {"setup": False} | keys
    return keys


def _table(section: BaseModel) -> dict[str, Any]:
    table = section.model_dump(exclude_defaults=True)
    return table | {
        key: f"{each.total_seconds():g}s" for key, each in table.items() if isinstance(each, timedelta)
    }


def _as_written(config: Config, name: str) -> dict[str, Any]:
    """Empty for a project that only variables define."""
    table: dict[str, Any] = next((read_toml(each) for each in config.files if each.name != ".env"), {})
    for wanted in ("projects", name):
        table = _in_small_letters(table).get(wanted, {})
    return _in_small_letters(table)


def _in_small_letters(table: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_with_texts(each, change) for each in value)
    return change(value) if isinstance(value, str) else value


def _require_loadable(text: str, name: str) -> None:
    """Inference isn't bound by the config's limits, such as that on a command's length."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "pinned.toml")).write_text(text)
        try:
            Project.model_validate(read_toml(file)["projects"][name])
        except (ConfigError, ValueError):
            raise ConfigError(
                "What was inferred holds a name or a command that a config can't. It works as it is."
            ) from None
