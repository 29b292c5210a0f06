"""Loads the config with the chat platform's ids and secrets, which `core` doesn't know."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bot.platforms.slack.settings import SLACK_SYNTAX
from core.config.loading import Config, parse_settings, read_config
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.network.process import adopt


def load(file: Path | None = None, flags: Mapping[str, object] | None = None) -> Config:
    """`flags` maps dotted keys to values from the command line; None means not given."""
    config = read_config(file, flags or {}, SLACK_SYNTAX)
    adopt(config.network)
    return config


def validate(table: Mapping[str, Any], folder: Path, source: str) -> Settings:
    return parse_settings(table, folder, source, SLACK_SYNTAX)


def fixed_variables(old: Secrets, new: Secrets) -> Sequence[str]:
    """A reload replaces the chat's secrets, but neither adds nor removes one: they choose its transport."""
    is_same_set = all(bool(old.get(name)) == bool(new.get(name)) for name in SLACK_SYNTAX.secrets)
    return () if is_same_set else SLACK_SYNTAX.secrets
