"""The inferred commands, run with the real managers against a registry on loopback."""

import base64
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from core.checks.parsers.junit import read_cases
from core.checks.parsers.summaries import read_summary
from core.environment.machine import Machine
from core.environment.managers.javascript.ecosystem import ECOSYSTEM, detect
from core.environment.source import SourceTree
from tests.support import commit_files, git, require, server_program

# Version 1.1.0 of tax breaks the tests, and comes out once the lock file is written.
RELEASES = {
    ("tax", "1.0.0"): {"scripts": {"postinstall": "echo 'exports.compiled = true' >> index.js"}},
    ("tax", "1.1.0"): {},
    ("extra", "1.0.0"): {},
    ("plugin", "1.0.0"): {"peerDependencies": {"extra": "2"}},
    ("moody", "1.0.0"): {"scripts": {"postinstall": "exit 1"}},
}
TEST = """const { test } = require('node:test'), assert = require('node:assert');
test('rate', () => assert.deepEqual(require('%s'), { version: '1.0.0', compiled: true }));
"""
CODE = {"index.js": "module.exports = require('tax');\n", "shop.test.js": TEST % "./index.js"}
SHOP = {
    "name": "shop",
    "version": "1.0.0",
    "scripts": {"test": "node --test"},
    "dependencies": {"tax": "^1.0.0"},
    "pnpm": {"onlyBuiltDependencies": ["tax"]},
    "trustedDependencies": ["tax"],
}
LOCKS = {
    "npm": "npm install --package-lock-only",
    "pnpm": "pnpm install --lockfile-only",
    "yarn": "yarn install --ignore-scripts",
    "yarn-berry": "yarn install --no-immutable --mode=update-lockfile",
    "bun": "bun install --lockfile-only",
}


def tarball(name, version):
    manifest = {"name": name, "version": version} | RELEASES[name, version]
    files = {"package.json": json.dumps(manifest), "index.js": f"exports.version = '{version}';\n"}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            (entry := tarfile.TarInfo(f"package/{path}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


TARBALLS = {f"/{name}/-/{name}-{version}.tgz": tarball(name, version) for name, version in RELEASES}


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        versions = {
            version: self.release(name, version)
            for name, version in RELEASES
            if self.path == f"/{name}" and (name, version) not in self.server.unreleased
        }
        listing = versions and {
            "name": self.path[1:],
            "versions": versions,
            "dist-tags": {"latest": max(versions)},
        }
        body = TARBALLS.get(self.path) or json.dumps(listing).encode()
        self.send_response(
            200 if listing or self.path in TARBALLS else 401 if self.path == "/private" else 404
        )
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self):
        self.server.tunnels.append(self.path)
        self.send_error(403)

    def release(self, name, version):
        content = TARBALLS[path := f"/{name}/-/{name}-{version}.tgz"]
        dist = {
            "tarball": f"{self.server.url}{path}",
            "shasum": hashlib.sha1(content).hexdigest(),
            "integrity": f"sha512-{base64.b64encode(hashlib.sha512(content).digest()).decode()}",
        }
        return {"name": name, "version": version, "dist": dist} | RELEASES[name, version]

    def log_message(self, *arguments):
        pass


class Checkout:
    def __init__(self, top, registry, manager):
        self.top, self.registry, self.manager = top, registry, manager
        self.folder, self.install = top / "checkout", None
        (top / "bin").mkdir()
        for name in ("node", "npm", "npx"):
            require(shutil.which(name), f"{name} is not installed")
            (top / "bin" / name).symlink_to(shutil.which(name))
        if manager != "npm":
            (top / "bin" / manager.removesuffix("-berry")).symlink_to(Path(server_program(manager)).resolve())
        self.clean()

    def clean(self):
        """As setup finds it."""
        for name in ("home", "cache"):
            shutil.rmtree(self.top / name, ignore_errors=True)
            (self.top / name).mkdir()
        url = self.registry.url
        (self.top / "home/.npmrc").write_text(f"registry={url}/\naudit=false\nupdate-notifier=false\n")
        (self.top / "home/.yarnrc").write_text(f'registry "{url}/"\ndisable-self-update-check true\n')
        (self.top / "home/.yarnrc.yml").write_text(
            f"npmRegistryServer: {url}\nunsafeHttpWhitelist: [127.0.0.1]\nenableTelemetry: false\n"
        )
        if self.folder.exists():
            git(self.folder, "clean", "-qfdx")

    async def infer(self, files):
        texts = {
            path: each if isinstance(each, str) else json.dumps(each, indent=2) + "\n"
            for path, each in files.items()
        }
        commit_files(self.folder, {".gitignore": "node_modules\ndist\n.pnp.*\n.yarn\n*.xml\n"} | texts)

        async def read(path):
            return (self.folder / path).read_bytes()

        self.install = await detect(SourceTree(git(self.folder, "ls-files").split("\n"), read), Machine())
        return self.install

    async def lock(self, files):
        await self.infer(files)
        self.run(f"{LOCKS[self.manager]} && git add -A")
        self.clean()
        self.registry.unreleased = set()
        return await self.infer({"locked": ""})

    def run(self, command, *, fails=False):
        """Whatever is meant for another host meets a proxy that refuses it."""
        env = {
            "HOME": str(self.top / "home"),
            "PATH": f"{self.top}/bin:/usr/bin:/bin",
            "CI": "true",
            "CACHE_DIR": str(self.top / "cache"),
            "npm_config_cache": str(self.top / "cache/npm"),
            "npm_config_globalconfig": os.devnull,
            "https_proxy": self.registry.url,
            "no_proxy": "127.0.0.1",
        }
        done = subprocess.run(
            ["bash", "-c", f"exec 2>&1\n{command}"],
            cwd=self.folder,
            env=env | dict(self.install.env),
            stdout=subprocess.PIPE,
            text=True,
        )
        assert bool(done.returncode) is fails, done.stdout
        return done.stdout

    def set_up(self):
        output = self.run(self.install.setup)
        shutil.rmtree(self.top / "cache")
        assert git(self.folder, "status", "--porcelain") == ""
        return output

    def check(self, *, fails=False):
        return self.run(f"{self.install.build or 'true'} && {{ {self.install.checks[0].run}\n}}", fails=fails)

    def failure(self):
        output = self.run(self.install.setup, fails=True)
        found = ((re.search(pattern, output), line) for pattern, line in ECOSYSTEM.failures.items())
        return next((match.expand(line) for match, line in found if match), "")

    def declared(self, path):
        return ECOSYSTEM.readers[path]((self.folder / path).read_text())


@pytest.fixture
def checkout(request, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.url, server.unreleased = f"http://127.0.0.1:{server.server_port}", {("tax", "1.1.0")}
        server.tunnels = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield Checkout(tmp_path, server, getattr(request, "param", "npm"))
        finally:
            server.shutdown()


@pytest.mark.parametrize("checkout", list(LOCKS), indirect=True)
async def test_a_lock_file_is_obeyed_and_changes_only_by_what_is_added(checkout):
    install = await checkout.lock(CODE | {"package.json": SHOP})
    assert install.manager == checkout.manager.removesuffix("-berry")
    before = checkout.declared(install.lock_file)
    checkout.set_up()
    checkout.check()

    await checkout.infer({"package.json": SHOP | {"devDependencies": {"extra": "^1.0.0"}}})
    assert "disagrees with package.json" in checkout.failure()
    checkout.run(f"{install.relock} && {install.setup}")
    assert git(checkout.folder, "diff", "--name-only") == install.lock_file
    assert checkout.declared(install.lock_file) != before
    checkout.run("echo \"require('extra')\" >> index.js")
    checkout.check()


async def test_without_a_lock_file_none_is_written_and_the_report_names_the_tests(checkout):
    install = await checkout.infer(CODE | {"package.json": SHOP})
    checkout.set_up()
    checkout.run("echo 'module.exports = 1' >> index.js")
    checkout.check(fails=True)

    (case,) = read_cases((checkout.folder / install.checks[0].junit).read_bytes())
    assert case.name.endswith("rate") and case.counts.failed
    assert not install.relock


@pytest.mark.parametrize("checkout", ["npm", "pnpm"], indirect=True)
async def test_a_workspace_is_built_from_the_files_in_hand_and_never_by_setup(checkout):
    is_pnpm = checkout.manager == "pnpm"
    rates = {
        "name": "rates",
        "version": "1.0.0",
        "main": "dist/index.js",
        "scripts": {"prepare": "npm run build", "build": "mkdir -p dist && cp src/index.js dist"},
        "dependencies": {"tax": "^1.0.0"},
    }
    web = {"scripts": {"test": "node --test"}, "dependencies": {"rates": "workspace:*" if is_pnpm else "*"}}
    await checkout.lock(
        {
            "package.json": {"private": True, "workspaces": ["packages/*"], "pnpm": SHOP["pnpm"]},
            "packages/rates/package.json": rates,
            "packages/rates/src/index.js": CODE["index.js"],
            "packages/web/package.json": {"name": "web"} | web,
            "packages/web/web.test.js": TEST % "rates",
        }
        | ({"pnpm-workspace.yaml": "packages: [packages/*]\n"} if is_pnpm else {})
    )
    checkout.set_up()

    assert not (checkout.folder / "packages/rates/dist").exists()
    checkout.check()
    checkout.run("echo 'module.exports = 1' >> packages/rates/src/index.js")
    assert "AssertionError" in checkout.check(fails=True)


@pytest.mark.parametrize("checkout", ["pnpm"], indirect=True)
async def test_the_tests_of_a_recursive_script_are_counted(checkout):
    files = {"package.json": {"scripts": {"test": "pnpm -r test"}}, "pnpm-workspace.yaml": "packages: ['*']"}
    for name, wanted in {"a": {}, "b": {"a": "workspace:*"}}.items():
        files[f"{name}/package.json"] = {"name": name, "scripts": SHOP["scripts"], "dependencies": wanted}
        files[f"{name}/a.test.js"] = TEST % "node:os" if wanted else "require('node:test')('ok', () => {})"
    await checkout.infer(files)

    counts = read_summary(checkout.check(fails=True)).counts
    assert (counts.passed, counts.failed) == (1, 1)


@pytest.mark.parametrize("checkout", ["yarn-berry"], indirect=True)
async def test_yarn_goes_out_through_the_proxy(checkout):
    settings = "npmRegistryServer: https://127.0.0.1:1\nhttpRetry: 0\n"
    await checkout.infer({"package.json": SHOP, ".yarnrc.yml": settings})
    checkout.failure()

    assert "127.0.0.1:1" in checkout.registry.tunnels


async def test_clashing_peers_and_a_failing_install_script_fail_no_install(checkout):
    await checkout.infer({"package.json": {"dependencies": {"extra": "1", "plugin": "1", "moody": "1"}}})

    assert "An install script failed" in checkout.set_up()
    checkout.run("node -e \"require('plugin'), require('moody')\"")


@pytest.mark.parametrize(
    ("checkout", "wanted", "expected"),
    [
        ("npm", {"private": "1"}, "wants credentials"),
        ("npm", {"absent": "1"}, "a package, absent, that the registry lacks"),
        ("pnpm", {"absent": "1"}, "a package, absent, that the registry lacks"),
        ("bun", {"absent": "1"}, "a package, absent, that the registry lacks"),
        ("npm", {"tax": "9"}, "a version, tax@9, that the registry lacks"),
    ],
    indirect=["checkout"],
)
async def test_a_failed_install_gets_a_line_with_its_cause(checkout, wanted, expected):
    await checkout.infer({"package.json": {"dependencies": wanted, "packageManager": checkout.manager}})

    assert expected in checkout.failure()
