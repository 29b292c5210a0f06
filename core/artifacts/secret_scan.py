"""Keeps secrets from being published, by a file's name and by its content."""

import re
from fnmatch import fnmatchcase

from core.artifacts.errors import ArtifactError
from core.config.secrets import Secrets

_SECRET_NAMES = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk", "*.kdbx"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".ssh", ".aws", ".gnupg", ".git"),
)
_TEMPLATES = (".env.example", ".env.sample", ".env.template")
# Each starts with a literal, which is searched for many times faster than one alternation of them all.
_SHAPES = {
    "a private key": rb"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]|[+-]){1,40}(?:[A-Za-z0-9+/]{16}|Proc-Type)",
    "a GitHub token": rb"gh[pousr]_[A-Za-z0-9]{36}",
    "a fine-grained GitHub token": rb"github_pat_\w{40}",
    "a GitLab token": rb"glpat-[\w-]{20}",
    "a Slack token": rb"x(?:ox[abpers]|app)-\d[\w-]{15}",
    "an AWS key": rb"AKIA(?<![\w+/]AKIA)[A-Z0-9]{16}(?![\w+/])",
    "an API key": rb"sk(?<![\w-]sk)(?:-(?:ant|proj|or)-[\w-]{20}|-[A-Za-z0-9]{32}|_live_\w{20})",
}
_PATTERNS = {kind: re.compile(shape) for kind, shape in _SHAPES.items()}
_LONGEST_SHAPE = 200


def refuse_secret_name(path: str) -> None:
    for part in path.lower().split("/"):
        if part not in _TEMPLATES and any(fnmatchcase(part, pattern) for pattern in _SECRET_NAMES):
            raise ArtifactError(
                f"{path} can't be published: files with such a name hold keys or other secrets. Leave it out."
            )


class SecretScanner:
    """Looks through one file, a chunk at a time."""

    def __init__(self, path: str, secrets: Secrets) -> None:
        self._path = path
        self._values = [value.encode() for value in secrets.values]
        self._overlap = max([_LONGEST_SHAPE, *map(len, self._values)])
        self._tail = b""

    def check(self, chunk: bytes) -> None:
        window = self._tail + chunk
        self._tail = window[-self._overlap :]
        if any(value in window for value in self._values):
            raise self._refusal("one of the service's secrets")
        for kind, pattern in _PATTERNS.items():
            if pattern.search(window):
                raise self._refusal(f"what looks like a secret ({kind})")

    def _refusal(self, found: str) -> ArtifactError:
        return ArtifactError(f"{self._path} can't be published: it holds {found}. Take that out first.")
