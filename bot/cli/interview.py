"""The questions of `threadsmith init`. Nothing is written until the last is answered."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import tomli_w
import typer
from dotenv import set_key

from bot.slack.manifest import manifest
from core.config.loading import FILE_NAME, read_env_file, validate
from core.config.models import USUAL_KEYS, Provider
from core.errors import ConfigError

PROVIDERS = {**USUAL_KEYS, Provider.OPENAI_COMPATIBLE: "MODEL_API_KEY"}
SLACK_TOKENS = {
    "SLACK_APP_TOKEN": ("Basic Information > App-Level Tokens: make one with connections:write", "xapp-"),
    "SLACK_BOT_TOKEN": ("Install App: install it, and copy the Bot User OAuth Token", "xoxb-"),
}


def interview(config: Path | None, repo: str | None) -> None:
    file = (config or Path(FILE_NAME)).resolve()
    if file.exists():
        raise ConfigError(f"{file} already exists. Edit it, or move it away to start again.")
    env_file, on_terminal = file.with_name(".env"), sys.stdin.isatty()
    if not (repo or on_terminal):
        raise ConfigError("There is no terminal to ask on. Run `threadsmith init --repo URL`.")
    known = {**(read_env_file(env_file) if env_file.exists() else {}), **os.environ}
    secrets: dict[str, str] = {}

    table: dict[str, Any] = {
        "projects": _project(repo or typer.prompt("Git URL or path of your project"), secrets)
    }
    if on_terminal and not any(known.get(key) for key in USUAL_KEYS.values()):
        table |= _ask_for_model(secrets)
    if on_terminal and not known.get("SLACK_BOT_TOKEN"):
        _ask_for_slack(secrets)
    validate(table, file.parent, source="Your answers")
    _write(file, table, env_file, secrets)
    _say_what_is_left(file, env_file, known | secrets, has_model="models" in table)


def _project(repo: str, secrets: dict[str, str]) -> dict[str, Any]:
    repo = repo.strip().strip("\"'“”‘’")
    project: dict[str, Any] = {
        "repo": repo if re.match(r"[^/]+:", repo) else str(Path(repo).expanduser().resolve())
    }
    if repo.startswith("https://") and sys.stdin.isatty():
        question = "A token that can read it (Enter if it is public, or git already has access)"
        if token := typer.prompt(question, default="", hide_input=True, show_default=False).strip():
            secrets["FORGE_TOKEN"] = token
            project["forge"] = {
                "kind": "gitlab" if "gitlab" in repo else "github",
                "token_env": "FORGE_TOKEN",
            }
    last_part = re.split(r"[/:]", project["repo"].rstrip("/").removesuffix(".git"))[-1]
    return {re.sub(r"[^a-z0-9]+", "-", last_part.lower()).strip("-")[:64] or "project": project}


def _ask_for_model(secrets: dict[str, str]) -> dict[str, Any]:
    question = f"Model provider ({', '.join(PROVIDERS)})"
    while (
        answer := typer.prompt(question, default=Provider.ANTHROPIC.value).strip().lower()
    ) not in PROVIDERS:
        typer.echo("Please type one of those.")
    provider = Provider(answer)
    if provider is not Provider.OPENAI_COMPATIBLE:
        secrets[PROVIDERS[provider]] = typer.prompt(PROVIDERS[provider], hide_input=True).strip()
        return {"models": {"default": {"provider": answer}}}
    model = {
        "provider": answer,
        "base_url": typer.prompt("Its base URL, ending in /v1"),
        "name": typer.prompt("Model name"),
    }
    if key := typer.prompt(
        "Its key (Enter for none)", default="", hide_input=True, show_default=False
    ).strip():
        secrets[PROVIDERS[provider]], model["api_key_env"] = key, PROVIDERS[provider]
    return {"models": {"default": model}}


def _ask_for_slack(secrets: dict[str, str]) -> None:
    query = urlencode({"new_app": 1, "manifest_json": json.dumps(manifest(), separators=(",", ":"))})
    typer.echo(f"\nCreate the Slack app by opening this link:\n\nhttps://api.slack.com/apps?{query}\n")
    for name, (where, prefix) in SLACK_TOKENS.items():
        typer.echo(f"In the app's settings, {where}.")
        while not (token := typer.prompt(name, hide_input=True).strip()).startswith(prefix):
            typer.echo(f"That isn't the one: it starts with {prefix}")
        secrets[name] = token


def _write(file: Path, table: dict[str, Any], env_file: Path, secrets: dict[str, str]) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if secrets:
            env_file.touch(mode=0o600)
        for name, value in secrets.items():
            set_key(env_file, name, value)
        file.write_text(tomli_w.dumps(table), encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"Can't write to {file.parent}: {error.strerror}.") from None


def _say_what_is_left(file: Path, env_file: Path, variables: dict[str, str], *, has_model: bool) -> None:
    typer.echo(f"\nWrote {file}.")
    if not (has_model or any(variables.get(key) for key in USUAL_KEYS.values())):
        typer.echo(f"Put a model's key in {env_file}: one of {', '.join(USUAL_KEYS.values())}.")
    if not variables.get("SLACK_BOT_TOKEN"):
        typer.echo(
            "Create the Slack app from `threadsmith manifest`, "
            f"and put {' and '.join(SLACK_TOKENS)} in {env_file}."
        )
    typer.echo(
        "`threadsmith doctor` checks the set-up. In Slack, invite the bot to a channel and mention it."
    )
