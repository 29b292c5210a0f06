"""What the machine's own package managers say, and installs that go by it."""

import json
import os
import random
import shutil
import string
import tomllib
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from core.config.hosts import Endpoint
from core.config.network import BUNDLE_VARIABLES as VARIABLES
from core.environment.registries import Registries
from core.environment.registry_settings import maven, npm, python
from core.environment.registry_settings import others as cargo
from core.environment.registry_settings import others as composer
from core.environment.registry_settings import others as go
from core.environment.registry_settings import others as ruby
from core.environment.registry_settings.found import FoundRegistries
from tests.core.workspace.bench import put, sh
from tests.core.workspace.servers import GET, serving
from tests.standins.company import WHEEL, Authority, registry, wheel
from tests.support import require, server_program

USER = "ci:hunter2-secret@"
PIP_INSTALL = "python3 -m pip install -q --retries 0 -t deps acme-tax"


@pytest.fixture
def known_registries():
    """None are known here: the real package managers are asked."""


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith(
            ("PIP_", "UV_", "NPM_", "YARN_", "COREPACK_NPM", "CARGO_", "XDG_", "GOPROXY")
        ):
            monkeypatch.delenv(name)
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def installed(program):
    require(shutil.which(program), f"{program} is not installed")


def hosts(found):
    """Those that the test named, and how many others: the manager's defaults."""
    assert "hunter2" not in repr(found)
    ours = {str(each) for each in found.endpoints if each.name.endswith(".test")}
    return ours, len(set(found.endpoints)) - len(ours)


async def test_pip(home, monkeypatch):
    settings = f"""
[global]
index-url = https://overridden.test/simple
trusted-host = plain.test
[install]
index-url = https://{USER}mirror.test/simple
extra-index-url =
    http://plain.test:8080/simple?token=hunter2
    file://{home}/mirror/simple
"""
    page = f'<a href="../../packages/a/{WHEEL}#sha256=0">'
    put(home, {".config/pip/pip.conf": settings, "mirror/simple/acme-tax/index.html": page, "wheels/a": ""})
    monkeypatch.setenv("PIP_FIND_LINKS", f"~/wheels {home}/gone relative")
    found = await python.find_pip()
    assert hosts(found) == ({"mirror.test:443", "plain.test:8080"}, 1)
    assert found.folders == [home / "mirror/simple", home / "wheels", home / "mirror/packages"]
    assert found.env["PIP_INDEX_URL"] == "https://mirror.test/simple"
    assert found.env["PIP_TRUSTED_HOST"] == "plain.test"
    assert not any(name.startswith("UV_") for name in found.env | (await python.find_uv()).env)


async def test_a_token_in_the_path_is_left_out_and_the_registry_stays(home, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://once.test/SEKRETTOKEN123/acme/simple/")
    with capture_logs() as logs:
        found, _ = await python.find_uv(), await python.find_uv()
    assert found.env == {"UV_DEFAULT_INDEX": "https://once.test/token-left-out/acme/simple/"}
    assert "SEKRET" not in repr([found, logs])
    assert ["setup_secrets" in each["event"] for each in logs] == [True]


def test_tokens_are_told_from_names():
    names = (
        "artifactory/api/pypi/pypi-remote2/simple repository/maven-public api/v4/projects/12345678/packages "
        "v2 2024-01-15 20240115T120000Z 20240115120000 whl/cu121 manylinux2014_x86_64 MyCompanyPackages "
        "_packaging/Team.Feed@Release/npm/registry py311-cu121-torch2.1 THIRDPARTYLIBS nexus3/ubuntu2204"
    )
    for url in (f"https://mirror.test/{path}/" for path in names.split()):
        assert FoundRegistries().registry(url) == url
    chance, plain = random.Random(3), string.ascii_letters + string.digits
    tokens = ["0b1e7c52-3f4a-4d6b-9a10-5c2e8f7d1a34", "***"]
    for letters, size in ((plain, 16), (plain, 40), (f"{plain}-_", 24), ("0123456789abcdef", 32)):
        tokens += ["".join(chance.choices(letters, k=size)) for _ in range(250)]
    missed = [
        each for each in tokens if each in FoundRegistries().registry(f"https://mirror.test/{each}/simple")
    ]
    assert len(missed) < 10 and all(len(each) < 32 for each in missed) and not {*missed} & {*tokens[:2]}


async def test_uv(home, monkeypatch):
    settings = f"""
cache-dir = "/elsewhere"
index = [{{ url = "https://{USER}mirror.test/s", default = true }}]
pip.index-url = "https://pip.test"
"""
    put(home, {".config/uv/uv.toml": settings})
    monkeypatch.setenv("UV_INDEX", f"acme=https://{USER}acme.test/s")
    monkeypatch.setenv("UV_INDEX_ACME_PASSWORD", "hunter2")
    found = await python.find_uv()
    assert hosts(found)[0] == {"mirror.test:443", "acme.test:443", "pip.test:443"}
    assert found.env == {"UV_INDEX": "acme=https://acme.test/s"}
    assert tomllib.loads(found.home_files[".config/uv/uv.toml"]) == {
        "index": [{"url": "https://mirror.test/s", "default": True}],
        "pip": {"index-url": "https://pip.test"},
    }


async def test_npm(home):
    installed("npm")
    put(
        home,
        {
            ".npmrc": f"@acme:registry=http://{USER}acme.test:81/npm/\n//acme.test:81/npm/:_authToken=hunter2\n"
        },
    )
    found = await npm.find_npm()
    ours, defaults = hosts(found)
    assert ours == {"acme.test:81"}
    assert defaults
    assert "@acme:registry=http://acme.test:81/npm/\n" in found.home_files[".npmrc"]
    for_yarn = json.loads(found.home_files[".yarnrc.yml"])
    assert for_yarn["npmScopes"]["acme"] == {"npmRegistryServer": "http://acme.test:81/npm"}
    assert for_yarn["unsafeHttpWhitelist"] == ["acme.test"]


async def test_go(home, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(server_program("go")).resolve().parent), prepend=os.pathsep)
    monkeypatch.setenv("GOPROXY", f"https://{USER}mirror.test/go|second.test,file://{home},direct")
    monkeypatch.setenv("GOPRIVATE", "code.test")
    found = await go.find_go()
    assert hosts(found) == ({"mirror.test:443", "second.test:443"}, 1)
    assert found.env["GOPROXY"] == f"https://mirror.test/go|https://second.test,file://{home},direct"
    assert (found.env["GONOSUMDB"], found.folders) == ("code.test", [home])


async def test_cargo(home):
    installed("cargo")
    settings = f"""
source.crates-io.replace-with = "acme"
source.vendored.directory = "vendor"
registries.acme = {{ index = "sparse+https://{USER}mirror.test/crates/", token = "hunter2" }}
"""
    put(home, {".cargo/config.toml": settings, "vendor/a": ""})
    found = await cargo.find_cargo()
    assert hosts(found) == ({"mirror.test:443"}, 1)
    assert tomllib.loads(found.home_files[".cargo/config.toml"]) == {
        "source": {"crates-io": {"replace-with": "acme"}, "vendored": {"directory": f"{home}/vendor"}},
        "registries": {"acme": {"index": "sparse+https://mirror.test/crates/"}},
    }


async def test_maven(home, monkeypatch):
    installed("mvn")
    repository = "<repository><id>{0}</id><url>https://{0}.test</url></repository>"
    profile = f"<profile><id>{{0}}</id><repositories>{repository}</repositories></profile>"
    settings = f"""<?xml version="1.0" encoding="UTF-8"?><settings xmlns="urn:settings">
<servers><server><id>acme</id><password>hunter2</password></server></servers>
<mirrors><mirror><id>acme</id><mirrorOf>central</mirrorOf><url>${{env.MIRROR}}/m2</url></mirror></mirrors>
<profiles>{profile.format("on")}{profile.format("off")}</profiles>
<activeProfiles><activeProfile>on</activeProfile></activeProfiles></settings>"""
    put(home, {".m2/settings.xml": settings})
    monkeypatch.setenv("MIRROR", f"https://{USER}mirror.test")
    found = await maven.find_maven()
    assert hosts(found) == ({"mirror.test:443", "on.test:443"}, 1)
    assert "<url>https://mirror.test/m2</url>" in found.home_files[".m2/settings.xml"]


async def test_rubygems_and_bundler(home):
    installed("bundle")
    mirror = (
        f'BUNDLE_MIRROR__HTTPS://GEMS__TEST/: "https://{USER}mirror.test/"\nBUNDLE_GEMS__TEST: "ci:hunter2"\n'
    )
    put(home, {".gemrc": f":sources:\n- https://{USER}gems.test/\n", ".bundle/config": f"---\n{mirror}"})
    found = await ruby.find_ruby()
    assert hosts(found) == ({"gems.test:443", "mirror.test:443"}, 0)
    assert found.home_files == {
        ".gemrc": ':sources: ["https://gems.test/"]\n',
        ".bundle/config": '---\nBUNDLE_MIRROR__HTTPS://GEMS__TEST/: "https://mirror.test/"\n',
    }


async def test_composer(home):
    installed("composer")
    own = {
        "type": "composer",
        "url": f"https://{USER}mirror.test",
        "options": {"http": {"header": ["A: hunter2"]}},
    }
    put(home, {".composer/config.json": json.dumps({"repositories": {"acme": own}})})
    found = await composer.find_composer()
    assert hosts(found) == ({"mirror.test:443"}, 1)
    assert json.loads(found.home_files[".composer/config.json"]) == {
        "repositories": {"acme": {"type": "composer", "url": "https://mirror.test"}}
    }


@pytest.mark.parametrize(
    "content", [b"\xff\0<[", b"a = " + b"[" * 5000, b"index = [1]\npip = 2\nsource = 3\nregistries.a = 4"]
)
async def test_broken_settings_cost_only_their_own_registries(home, monkeypatch, content):
    put(home, dict.fromkeys([".config/uv/uv.toml", ".cargo/config.toml", ".m2/settings.xml"], content))
    put(home, {"bin/cargo": "#!/bin/sh\nexit 1", "bin/npm": "#!/bin/sh\necho '[{'", "bin/go": b"#!/gone"})
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://mirror.test")
    assert (await Registries().access()).endpoints == (Endpoint("mirror.test", 443),)


async def test_managers_are_asked_once_and_the_services_proxy_is_only_for_the_unconfined(home, monkeypatch):
    put(home, {"bin/npm": '#!/bin/sh\necho asked >> "$HOME/log"'})
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setenv("https_proxy", f"http://{USER}proxy.test")
    registries = Registries()
    access = await registries.access()
    assert await registries.access() == access
    assert (home / "log").read_text() == "asked\n"
    assert access.unconfined_env["https_proxy"] == f"http://{USER}proxy.test"
    assert "hunter2" not in repr(access)


def test_a_password_that_nobody_escaped_is_not_kept_either():
    chance = random.Random(11)
    for _ in range(3000):
        password = "p" + "".join(
            chance.choices(chance.choice(["@:#?%[]9", "/:#?%[]9"]), k=chance.randrange(5))
        )
        found = FoundRegistries()
        kept = found.registry(f"https://ci:{password}hunter2@mirror.test:8443/npm/@acme/")
        assert "hunter2" not in kept + repr(found), password
        assert kept == "https://mirror.test:8443/npm/@acme/" or "/" in password


async def test_pip_and_npm_install_from_a_private_mirror_which_commands_do_not_reach(
    bench, home, monkeypatch
):
    installed("npm")
    authority = Authority(home)
    with registry(authority, "api.test", "a.cdn.test") as mirror, serving("127.0.0.2") as other:
        pip_settings = f"[global]\nindex-url = {mirror.url}/simple\ncert = {authority.file}\n"
        put(home, {".config/pip/pip.conf": pip_settings, ".npmrc": f"@acme:registry={mirror.url}/npm/\n"})
        npm_install = "npm install --no-audit --no-update-notifier --no-save @acme/tax"
        bench.configure(
            setup=f"{PIP_INSTALL} && {npm_install} && {GET} http://api.test:{other.server_port} > refusal",
            network=[mirror.host],
        )
        async with bench.open() as workspace:
            assert (
                await sh(workspace, "cat deps/acme_tax.py; node -p 'require(\"@acme/tax\").rate'")
                == "RATE = 19\n19\n"
            )
            assert "private address" in await sh(workspace, "cat refusal")
            assert "private address" in str((await workspace.run(f"{GET} {mirror.url}", 60)).barred)
    assert other.seen == []


async def test_a_registry_on_the_servers_loopback_serves_an_install(either, home):
    authority = Authority(home)
    with registry(authority, "localhost", address="127.0.0.1") as mirror:
        put(
            home,
            {".config/pip/pip.conf": f"[global]\nindex-url = {mirror.url}/simple\ncert = {authority.file}"},
        )
        either.configure(setup=PIP_INSTALL)
        async with either.open() as workspace:
            assert not (await workspace.run("true", 60)).problems
            assert await sh(workspace, "cat deps/acme_tax.py") == "RATE = 19\n"


async def test_a_folder_serves_an_install(bench, home, monkeypatch):
    put(home, {f"wheels/{WHEEL}": wheel()})
    monkeypatch.setenv("PIP_FIND_LINKS", str(home / "wheels"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    bench.configure(setup=PIP_INSTALL)
    async with bench.open() as workspace:
        assert await sh(workspace, "cat deps/acme_tax.py") == "RATE = 19\n"
