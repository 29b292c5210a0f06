"""Drafts that are told by their title: on GitLab and Gitea, and on GitHub where the plan has no drafts."""

import re

_ANY_PREFIX = re.compile(r"\s*(draft:|wip:|\[(draft|wip)\]|\(draft\))", re.IGNORECASE)


def asks_for_draft(title: str) -> bool:
    return bool(_ANY_PREFIX.match(title))


def has_prefix(title: str, prefix: str) -> bool:
    return title.lower().startswith(prefix.lower())


def without_prefix(title: str, prefix: str) -> str:
    """Only the one that Threadsmith put there. The rest may be a person's by now."""
    return title[len(prefix) :].lstrip() if has_prefix(title, prefix) else title
