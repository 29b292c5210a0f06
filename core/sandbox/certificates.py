"""Hands the machine's certificate authorities to confined commands."""

import shutil
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from core.config.network import BUNDLE_VARIABLES
from core.network.authorities import as_bundle, find_authorities
from core.sandbox.mounts import COPIES

BUNDLE = "authorities.pem"
JAVA_STORE = "authorities.p12"


@dataclass(frozen=True)
class Trust:
    files: Mapping[str, bytes] = field(default_factory=dict)
    """By name, for the folder that is mounted at COPIES."""
    env: Mapping[str, str] = field(default_factory=dict)


def find_trust(environ: Mapping[str, str], home: Path) -> Trust:
    """Empty on a machine that names no authority. NODE_EXTRA_CA_CERTS slows each start of Node."""
    if not (certificates := find_authorities(environ, home)):
        return Trust()
    files = {BUNDLE: as_bundle(certificates)}
    if shutil.which("java", path=environ.get("PATH")) or environ.get("JAVA_HOME"):
        files[JAVA_STORE] = _java_store(certificates)
    return Trust(files, dict.fromkeys(BUNDLE_VARIABLES, str(COPIES / BUNDLE)))


def java_trust_options(environ: Mapping[str, str], home: Path) -> list[str]:
    if JAVA_STORE not in find_trust(environ, home).files:
        return []
    return [f"-Djavax.net.ssl.trustStore={COPIES / JAVA_STORE}", "-Djavax.net.ssl.trustStoreType=PKCS12"]


@lru_cache(maxsize=1)
def _java_store(certificates: tuple[bytes, ...]) -> bytes:
    from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12
    from cryptography.x509 import load_der_x509_certificate

    entries = []
    for number, der in enumerate(certificates):
        # Some old public authorities break today's rules, with a warning or an error.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            entries.append(pkcs12.PKCS12Certificate(load_der_x509_certificate(der), b"%d" % number))
    return pkcs12.serialize_java_truststore(entries, NoEncryption())
