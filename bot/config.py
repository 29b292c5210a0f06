"""Loads the config with the chat platform's ids and secrets, which `core` doesn't know."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bot.platforms.slack.settings import SLACK_SYNTAX
from core.config.loading import Config, parse_settings, read_config
from core.config.settings import Settings


def load(file: Path | None = None, flags: Mapping[str, object] | None = None) -> Config:
    """`flags` maps dotted keys to values from the command line; None means not given."""
    return read_config(file, flags or {}, SLACK_SYNTAX)


def validate(table: Mapping[str, Any], folder: Path, source: str) -> Settings:
    return parse_settings(table, folder, source, SLACK_SYNTAX)
