import random
import ssl

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from core.network import authorities
from core.network.authorities import certificate_variables
from core.sandbox.certificates import BUNDLE, Trust, find_trust
from tests.core.workspace.bench import put, sh
from tests.core.workspace.servers import GET
from tests.standins.company import WHEEL, Authority, key_text, registry


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def system(tmp_path, monkeypatch):
    """A machine with one public authority, and no settings outside the home folder."""
    public = Authority(tmp_path, "Public")
    monkeypatch.setattr(authorities, "_SYSTEM_BUNDLES", [str(public.file)])
    monkeypatch.setattr(authorities, "_ADDED_TO_SYSTEM", [str(tmp_path / "anchors")])
    own = authorities._content
    monkeypatch.setattr(
        authorities, "_content", lambda path: own(path) if path.startswith(str(tmp_path)) else b""
    )
    return public


def bundle(home, **environ):
    return find_trust({"PATH": ""} | {name: str(value) for name, value in environ.items()}, home).files[
        BUNDLE
    ]


def test_a_machine_that_names_no_authority_changes_nothing(tmp_path, system):
    assert (
        find_trust({"SSL_CERT_FILE": str(tmp_path / "gone"), "PIP_CERT": "", "SSL_CERT_DIR": "."}, tmp_path)
        == Trust()
    )


def test_variables_and_the_administrators_folder_add_to_the_systems(tmp_path, system, authority):
    put(tmp_path, {"folder/a.0": authority.pem, "der.cer": authority.certificate.public_bytes(Encoding.DER)})
    named = {
        **dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "npm_config_cafile"], authority.file),
        "SSL_CERT_DIR": f"/nowhere:{tmp_path}/folder",
        "REQUESTS_CA_BUNDLE": tmp_path / "der.cer",
    }
    for name, path in named.items():
        assert bundle(tmp_path, **{name: path}) == system.pem + authority.pem, name
    assert bundle(tmp_path, **named) == system.pem + authority.pem
    put(tmp_path, {"anchors/acme/root.crt": authority.pem})
    assert bundle(tmp_path) == system.pem + authority.pem


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".config/pip/pip.conf", "\ufeff[global]\r\nclient-cert = ~/Other.pem\r\ncert = ~/Acme.pem\r\n"),
        (".npmrc", ";cafile=~/Other.pem\ncafile=${HOME}/Acme.pem"),
        (".yarnrc.yml", 'httpsCaFilePath: "FOLDER/Acme.pem"'),
        (".gitconfig", "[http]\n\tsslCAInfo = FOLDER/Acme.pem\n"),
        (".cargo/config.toml", "[http]\ncainfo = 'FOLDER/Acme.pem' # ours\n"),
        (".composer/config.json", '{"config": {"cafile": "FOLDER/Acme.pem"}}'),
        (".gemrc", ":ssl_ca_cert: FOLDER/Acme.pem"),
    ],
)
def test_a_managers_own_settings_name_one(tmp_path, system, authority, file, text):
    Authority(tmp_path, "Other")
    put(tmp_path, {file: text.replace("FOLDER", str(tmp_path))})
    assert bundle(tmp_path, HOME=tmp_path) == system.pem + authority.pem
    assert list(certificate_variables({"HOME": str(tmp_path)}, tmp_path).values()) == [str(authority.file)]


def test_npm_may_hold_one_in_its_file(tmp_path, system, authority):
    put(tmp_path, {".npmrc": b'ca[]="%b"\n' % authority.pem.replace(b"\n", rb"\n")})
    assert bundle(tmp_path) == system.pem + authority.pem


def test_only_whole_certificates_get_into_the_bundle(tmp_path, system, authority):
    key, der = key_text(authority.key), authority.certificate.public_bytes(Encoding.DER)
    mislabelled = key.replace(b"PRIVATE KEY", b"CERTIFICATE")
    der_key = authority.key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
    put(
        tmp_path,
        {
            "both.pem": key + mislabelled + authority.pem[:200] + authority.pem + key,
            "both.der": der + der_key,
        },
    )
    for name in ("both.pem", "both.der"):
        assert bundle(tmp_path, SSL_CERT_FILE=tmp_path / name) == system.pem + authority.pem
    chance = random.Random(3)
    for number in range(200):
        mangled = bytearray(authority.pem + key)
        del mangled[(start := chance.randrange(len(mangled))) : start + chance.choice([1, 4, 100])]
        put(tmp_path, {f"mangled/{number}": bytes(mangled)})
    whole = bundle(tmp_path, SSL_CERT_DIR=tmp_path / "mangled")
    ssl.create_default_context(cadata=whole.decode())
    assert key.splitlines()[2] not in whole


async def test_commands_trust_the_services_authority_and_no_other(bench, authority, tmp_path, monkeypatch):
    authority.file.write_bytes(authority.pem + key_text(authority.key))
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(authority.file))
    with registry(authority, "api.test") as ours, registry(Authority(tmp_path, "Other"), "api.test") as other:
        bench.configure(network=[ours.host, other.host], private_networks=["127.0.0.2"])
        async with bench.open() as workspace:
            await sh(workspace, f"{GET} -f -o /dev/null {ours.url}/{WHEEL}")
            await sh(workspace, f"python3 -c 'import urllib.request as r; r.urlopen(\"{ours.url}/{WHEEL}\")'")
            assert "certificate" in (await workspace.run(f"{GET} {other.url}", 60)).output
            assert "PRIVATE" not in await sh(workspace, 'cat "$SSL_CERT_FILE"')
    assert (len(ours.seen), other.seen) == (2, [])


async def test_a_trial_that_reaches_no_host_leaves_authorities_to_its_tests(bench, authority, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority.file))
    base = await bench.workspaces.fetch("shop")
    async with bench.workspaces.open_trial("one", "shop", base, base.commit) as trial:
        assert await sh(trial, "echo $REQUESTS_CA_BUNDLE$https_proxy") == "\n"
