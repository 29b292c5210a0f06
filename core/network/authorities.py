"""The certificate authorities that the service and its commands trust: the system's and the machine's."""

import os
import re
import shutil
import ssl
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import structlog

from core.config.network import is_certificate_variable

LARGEST_FILE = 4_000_000
MOST_FILES = 2000
_SYSTEM_BUNDLES = (
    *("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"),
    *("/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"),
)
# Where an administrator adds to the system's. pip, uv and Node bring their own lists, and would miss those.
_ADDED_TO_SYSTEM = (
    *("/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors"),
    *("/etc/pki/trust/anchors", "/etc/ca-certificates/trust-source/anchors"),
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")

logger = structlog.get_logger()


@dataclass(frozen=True)
class _Setting:
    """A key in a program's own files. They are read, since asking each program would slow every start."""

    variable: str
    """The one that says the same."""
    key: str
    files: tuple[str, ...]
    """~ is the home folder, $NAME a variable, and {program} the folder above that program's own."""


_SETTINGS = (
    _Setting(
        "PIP_CERT",
        "cert",
        (
            *("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "$XDG_CONFIG_HOME/pip/pip.conf"),
            *("{python3}/pip.conf", "$PIP_CONFIG_FILE"),
        ),
    ),
    _Setting(
        "NODE_EXTRA_CA_CERTS",
        "cafile|caFilePath|httpsCaFilePath",
        (
            *("/etc/npmrc", "{node}/etc/npmrc", "$NPM_CONFIG_GLOBALCONFIG", "$XDG_CONFIG_HOME/pnpm/rc"),
            *("~/.yarnrc", "~/.yarnrc.yml", "~/.bunfig.toml", "~/.npmrc", "$NPM_CONFIG_USERCONFIG"),
        ),
    ),
    _Setting(
        "GIT_SSL_CAINFO", "sslCAInfo", ("/etc/gitconfig", "$XDG_CONFIG_HOME/git/config", "~/.gitconfig")
    ),
    _Setting("CARGO_HTTP_CAINFO", r"(?:http\.)?cainfo", ("$CARGO_HOME/config", "$CARGO_HOME/config.toml")),
    _Setting(
        "BUNDLE_SSL_CA_CERT", ":?(?:BUNDLE_)?ssl_ca_cert", ("/etc/gemrc", "~/.gemrc", "~/.bundle/config")
    ),
    _Setting(
        "COMPOSER_CAFILE", "cafile", ("~/.composer/config.json", "$XDG_CONFIG_HOME/composer/config.json")
    ),
    _Setting("CURL_CA_BUNDLE", "-*cacert", ("~/.curlrc",)),
)


def certificate_variables(environ: Mapping[str, str], home: Path) -> dict[str, str]:
    """For commands on the host. They have another HOME, so what its files say becomes variables too."""
    own = {name: value for name, value in environ.items() if is_certificate_variable(name)}
    return {variable: path for variable, path in _in_settings(environ, home) if _is_file(path)} | own


def find_authorities(environ: Mapping[str, str], home: Path) -> tuple[bytes, ...]:
    """In DER. Empty on a machine that names none of its own."""
    values = [value for name, value in environ.items() if is_certificate_variable(name)]
    paths = [path for value in values for path in value.split(os.pathsep)]
    paths += [path for _, path in _in_settings(environ, home)]
    named = list(read_certificates([*paths, *_ADDED_TO_SYSTEM]))
    # npm's `ca` holds them in the file itself.
    for line in re.findall(rb"(?m)^\s*ca(?:\[\])?\s*=.*", _content(str(home / ".npmrc"))):
        named += _certificates(line.replace(rb"\n", b"\n"))
    system = read_certificates([path for path in _SYSTEM_BUNDLES if _is_file(path)][:1])
    return tuple(dict.fromkeys([*system, *named])) if named else ()


def _in_settings(environ: Mapping[str, str], home: Path) -> Iterator[tuple[str, str]]:
    places = {"~": str(home), "$XDG_CONFIG_HOME": str(home / ".config"), "$CARGO_HOME": str(home / ".cargo")}
    places |= {f"${name.upper()}": value for name, value in environ.items() if value}
    places |= {
        f"{{{name}}}": str(path.parents[1])
        for name in ("node", "python3")
        if (path := _program(name, environ))
    }

    def located(path: str) -> str:
        first, slash, rest = path.partition("/")
        return places.get(re.sub(r"^\$\{(\w+)\}$", r"$\1", first), first) + slash + rest

    for setting in _SETTINGS:
        pattern = rf"""(?im)(?:^|[{{,])[ \t]*"?(?:{setting.key})"?[ \t=:]+["']?([^"'\r\n]+)"""
        for file in setting.files:
            for value in re.findall(pattern, _content(located(file)).decode("utf-8-sig", "replace")):
                yield setting.variable, located(value.strip().replace("\\/", "/"))


def read_certificates(paths: Iterable[str]) -> Iterator[bytes]:
    for path in dict.fromkeys(filter(os.path.isabs, paths)):
        with suppress(OSError, ValueError):
            yield from _read(path, Path(path).stat().st_ctime_ns)


@lru_cache(maxsize=100)
def _read(path: str, _changed: int) -> tuple[bytes, ...]:
    files = (
        [str(file) for file in sorted(Path(path).rglob("*"))[:MOST_FILES]] if Path(path).is_dir() else [path]
    )
    found = tuple(dict.fromkeys(each for file in files for each in _certificates(_content(file))))
    if not (found or Path(path).is_dir()):
        logger.warning("This file is named as an authority, but has no certificate in PEM or DER", file=path)
    return found


def _is_file(path: str) -> bool:
    return path.startswith("/") and "\0" not in path and os.access(path, os.R_OK) and Path(path).is_file()


def _content(path: str) -> bytes:
    if _is_file(path):
        with suppress(OSError), Path(path).open("rb") as file:
            return file.read(LARGEST_FILE)
    return b""


def _certificates(content: bytes) -> Iterator[bytes]:
    """In DER. Only what parses as a certificate passes: a key may lie in the same file."""
    for text in _CERTIFICATE.findall(content):
        with suppress(ValueError):
            yield from _checked(b64decode(text))
    if content.startswith(b"\x30\x82"):
        yield from _checked(content)


@lru_cache(maxsize=MOST_FILES)
def _checked(der: bytes) -> tuple[bytes, ...]:
    """One broken certificate would make OpenSSL refuse the whole bundle."""
    # By its own length, so that nothing after it comes along.
    size = 4 + int.from_bytes(der[2:4]) if der[1:2] == b"\x82" else 3 + int.from_bytes(der[2:3])
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=der[:size])
    except (ssl.SSLError, ValueError):
        return ()
    return (der[:size],)


@lru_cache(maxsize=1)
def as_bundle(certificates: tuple[bytes, ...]) -> bytes:
    return "".join(map(ssl.DER_cert_to_PEM_cert, certificates)).encode()


def _program(name: str, environ: Mapping[str, str]) -> Path | None:
    return Path(found).resolve() if (found := shutil.which(name, path=environ.get("PATH"))) else None
