"""Drafting a project's setup."""

from typing import Literal

from core.event import Event
from core.policy.actors import Actor


class SetupProved(Event, frozen=True):
    """Tests ran with this draft in a fresh trial. It holds all that its card shows."""

    kind: Literal["setup_proved"] = "setup_proved"
    draft_id: str
    toml: str
    commit: str
    """Of the configured branch."""
    results: tuple[str, ...]
    """A line for each check."""
    inherited: str = ""
    """What else the trial ran, which came from the config, the branch or inference."""
    caveats: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    """The project's `setup_secrets` when the card was made."""
    admins: tuple[str, ...] = ()


class SetupAccepted(Event, frozen=True):
    kind: Literal["setup_accepted"] = "setup_accepted"
    draft_id: str
    toml: str
    actor: Actor


class SetupDropped(Event, frozen=True):
    kind: Literal["setup_dropped"] = "setup_dropped"
    toml: str
    actor: Actor
