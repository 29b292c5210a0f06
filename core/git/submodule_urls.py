"""Where a submodule is fetched from, and whether the project's credentials go there."""

import posixpath
import re
from dataclasses import dataclass

from core.errors import RepositoryError

_URL = re.compile(
    r"(?P<origin>(?P<scheme>https?|ssh|git)://(?:[^/]*@)?(?P<host>\w[^/@]*)/)(?P<path>.*)", re.I
)
_SCP = re.compile(r"(?P<origin>(?P<scheme>)(?:\w[^/@]*@)?(?P<host>\w[^/:@]*):(?![/][/]|:))(?P<path>.*)")


@dataclass(frozen=True)
class SubmoduleAddress:
    url: str
    is_own_host: bool


def locate(written: str, parent: str, project: str) -> SubmoduleAddress:
    """`written` is in the .gitmodules of the repository at `parent`."""
    url = _joined(parent, written) if written.startswith(("./", "../")) else written
    own, other = _parse(project), _parse(url)
    if not other:
        if own or not url.startswith(("/", "file:///")):
            raise RepositoryError("its address is not an http, https or ssh one.")
        return SubmoduleAddress(url, is_own_host=True)
    is_web = other["scheme"].lower().startswith("http")
    if own and _is_same_host(own, other):
        # The way in that the operator set up, whichever the repository's authors prefer.
        return SubmoduleAddress(url if url.startswith(own["origin"]) else own["origin"] + other["path"], True)
    # Over ssh the service's own key would be offered.
    return SubmoduleAddress(url if is_web else f"https://{_name(other)}/{other['path'].lstrip('/')}", False)


def _parse(url: str) -> re.Match[str] | None:
    return _URL.fullmatch(url) or _SCP.fullmatch(url)


def _joined(parent: str, relative: str) -> str:
    parsed = _parse(parent)
    origin, path = (parsed["origin"], parsed["path"]) if parsed else ("", parent.removeprefix("file://"))
    return origin + posixpath.normpath(f"{path}/{relative}")


def _is_same_host(own: re.Match[str], other: re.Match[str]) -> bool:
    if own["scheme"].lower() == other["scheme"].lower():
        return own["host"].lower() == other["host"].lower()
    return _name(own) == _name(other)


def _name(address: re.Match[str]) -> str:
    return re.sub(r":\d+$", "", address["host"]).lower()
