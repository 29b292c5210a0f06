"""Hiding what looks like a secret, for display only.

People approve the commands that they read through this. So a mask covers only characters that mean
nothing to a shell, never crosses whitespace, and leaves each word in its place.
"""

import re

MASK = "••••"

# Each pattern starts only where a word does and never backtracks, which keeps the search linear.
_TOKEN = re.compile(
    r"""(?<![\w-])(?:
        (gh[pousr]_|github_pat_|glpat-|npm_|pypi-|hf_|AIza|whsec_|[sr]k_live_|[sr]k_test_)[\w-]{20,}+
      | (sk-)(?=[\w-]*?\d)[\w-]{20,}+
      | (xox[a-z]-|xapp-)[\w-]{10,}+
      | (AKIA|ASIA)[A-Z0-9]{16}\b
      | (eyJ[\w-]++\.eyJ[\w-]++\.)[\w-]{20,}+
      | (hooks\.slack\.com/services/\w++/\w++/)\w{20,}+
    )""",
    re.VERBOSE | re.ASCII,
)
_URL_PASSWORD = re.compile(r"(://[\w.%+-]*+:)[\w.%+=,:-]++(?=@)", re.ASCII)
# A key's lines may be indented, part of a diff, or joined by a literal \n as in JSON.
_KEY_BODY = re.compile(
    r"""(?<=PRIVATE\ KEY-----)
    (?: (?:\r?\n|\\r|\\n)++ [ \t]*+ -? [A-Za-z0-9+/=]++ (?![ \t]++\S) )++""",
    re.VERBOSE,
)
# Slashes and short runs stay, or a line that is really a program's path could pass for part of a key.
_KEY_RUN = re.compile(r"(\\[rn])|[A-Za-z0-9][A-Za-z0-9+]{15,}")


def mask(text: str) -> str:
    """Mask well-known tokens, the bodies of private keys and the passwords in URLs."""
    text = _KEY_BODY.sub(_mask_key_body, text)
    text = _URL_PASSWORD.sub(rf"\1{MASK}", text)
    return _TOKEN.sub(lambda token: "".join(token.groups("")) + MASK, text)


def _mask_key_body(body: re.Match[str]) -> str:
    return _KEY_RUN.sub(lambda run: run[1] or MASK, body[0])
