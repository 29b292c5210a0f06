"""The events of drafting a project's setup. Stored: add fields with defaults, and rename nothing."""

from typing import Literal

from pydantic import BaseModel

from core.policy.actors import Actor


class SetupProved(BaseModel, frozen=True):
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


class SetupAccepted(BaseModel, frozen=True):
    kind: Literal["setup_accepted"] = "setup_accepted"
    draft_id: str
    toml: str
    actor: Actor


class SetupDropped(BaseModel, frozen=True):
    kind: Literal["setup_dropped"] = "setup_dropped"
    toml: str
    actor: Actor


SetupEvent = SetupProved | SetupAccepted | SetupDropped
