"""Reading Slack's mrkdwn: its `<…>` tokens and its three entities."""

import re

_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
_ENTITY = re.compile("|".join(_ENTITIES))
_TOKEN_OR_ENTITY = re.compile(
    r"<(?P<target>!date\^[^<>|]++|(?:[@#!]|[a-zA-Z][\w+.-]*+:)[^<>|\s]++)(?:\|(?P<label>[^<>]*+))?>|"
    + _ENTITY.pattern
)
_CODE_OR_MENTION = re.compile(r"```.*?```|`[^`\n]++`|<(?:@|!subteam\^)(\w++)(?:\|[^<>]*+)?>", re.DOTALL)
_AUTOLINK_SCHEMES = ("", "http://", "https://", "mailto:", "tel:")


def decode(text: str) -> str:
    """What was typed. One pass, so that `&amp;lt;` is decoded once and `&lt;@U1&gt;` is no token."""
    return _TOKEN_OR_ENTITY.sub(_decode_match, text)


def unescape(text: str) -> str:
    return _ENTITY.sub(lambda entity: _ENTITIES[entity[0]], text)


def mentions_in(text: str) -> set[str]:
    return set(_CODE_OR_MENTION.findall(text)) - {""}


def link_text(url: str, label: str) -> str:
    if not label or not url:
        return url or label
    # Slack turns anything like a host or an address into a link, `setup.py` and `git@host` included.
    autolinked = any(url in (scheme + label, f"{scheme}{label}/") for scheme in _AUTOLINK_SCHEMES)
    return label if autolinked else f"[{label}]({url})"


def _decode_match(found: re.Match[str]) -> str:
    if not found["target"]:
        return _ENTITIES[found[0]]
    target, label = unescape(found["target"]), unescape(found["label"] or "")
    match target[0]:
        case "@":
            return f"<{target}>"
        case "#":
            return f"#{label}" if label else target
        case "!":
            return _special(target[1:], label) or unescape(found[0])
        case _:
            return link_text(target, label)


def _special(target: str, label: str) -> str:
    match target.split("^"):
        case ["here" | "channel" | "everyone"]:
            return f"@{target}"
        case ["subteam", group]:
            return "@" + (label.removeprefix("@") or group)
        case ["date", timestamp, *_]:
            return label or timestamp
        case _:
            return label
