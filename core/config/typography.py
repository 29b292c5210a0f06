"""Undoes what word processors and chat apps do to pasted TOML, and leaves proper strings alone."""

import re

# A string that never closes is still one token: searching it again from each quote would be quadratic.
_TOKEN = re.compile(
    r'''
      """(?:[^\\"]|\\[\s\S]|"(?!""))*+"{0,5} | \'\'\'(?:[^']|'(?!''))*+'{0,5}
    | "(?:[^"\\\n]|\\.)*+"? | '[^'\n]*+'? | \#.*
    | [“„”](?P<double>(?:[^“”\\\n]|\\.)*+)[”“]
    | ‘(?P<single>[^‘\n]*?)’(?!\w)
    | [“„”].*
    | (?P<space>\u00a0)
    ''',
    re.VERBOSE,
)


def straighten_toml(text: str) -> str:
    return _TOKEN.sub(_straighten, text)


def _straighten(token: re.Match[str]) -> str:
    match token.lastgroup:
        case "double":
            return f'"{token["double"]}"'
        case "single":
            return f"'{token['single']}'"
        case "space":
            return " "
        case _:
            return token[0]
