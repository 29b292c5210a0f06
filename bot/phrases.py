"""What Slack, the API and the console all say in the same words."""

from collections.abc import Callable

from core.policy.effects import Effect
from core.policy.grants import Grant
from core.sessions.events import Destination


def covered(grant: Grant, shown: Callable[[str], str] = str) -> str:
    """`shown` makes the grant's own text fit for the place where this goes."""
    if grant.host:
        return f"connections to {shown(grant.host)}"
    if not grant.prefix:
        return f"file {grant.effect}s"
    prefix = shown(grant.prefix)
    return f"calls of {prefix}" if grant.effect is Effect.OUTSIDE else f"commands that start with “{prefix}”"


def destination(to: Destination) -> str:
    return f"pull request #{to.number}" if to.number else f"the branch {to.branch}"


def not_scheduled(error: ValueError) -> str:
    return f"Not scheduled: {error}{'' if str(error).endswith('?') else '.'}"


def push_button(is_update: bool) -> str:
    return "Update pull request" if is_update else "Open pull request"
