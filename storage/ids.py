"""Identifiers that say what they name and can't be guessed."""

import secrets


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"
