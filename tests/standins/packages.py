"""Python and npm registries on loopback, with a few tiny packages."""

import base64
import hashlib
import io
import json
import re
import tarfile
import zipfile
from functools import cache
from importlib.metadata import distribution

from tests.core.workspace.servers import Echo

NAMES = ("tax", "extra")


def wheel(name, version, files):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
        archive.writestr(
            zipfile.ZipInfo(f"{info}/RECORD"), "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        )
    return content.getvalue()


@cache
def wheels():
    """With the tests' own setuptools, for editable installs."""
    tools = distribution("setuptools")
    code = {
        str(each): each.read_binary()
        for each in tools.files
        if not re.search(r"\.pyc$|/tests/|^setuptools-", str(each))
    }
    code[f"setuptools-{tools.version}.dist-info/entry_points.txt"] = tools.read_text("entry_points.txt")
    packages = [
        ("setuptools", tools.version, code),
        *((name, "1", {f"{name}.py": "RATE = 19\n"}) for name in NAMES),
    ]
    return {
        f"{name}-{version}-py3-none-any.whl": wheel(name, version, files) for name, version, files in packages
    }


@cache
def tarball(name):
    files = {
        "package.json": json.dumps({"name": name, "version": "1.0.0", "bin": {name: "cli.js"}}),
        "index.js": "module.exports = 19;\n",
        "cli.js": f"#!/usr/bin/env node\nconsole.log('{name} works');\n",
    }
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()


class Packages(Echo):
    """/simple is Python's index, and /npm is npm's registry."""

    def do_GET(self):
        self.server.seen.append(self.path)
        kind, _, name = self.path.strip("/").partition("/")
        if kind == "simple" and (found := [each for each in wheels() if each.startswith(f"{name}-")]):
            self.answer(200, f'<a href="/wheel/{found[0]}">{found[0]}</a>'.encode(), Content_Type="text/html")
        elif kind == "wheel":
            self.answer(200, wheels()[name])
        elif kind == "npm" and name in NAMES:
            self.answer(200, json.dumps(self._described(name)).encode(), Content_Type="application/json")
        elif kind == "npm" and name.endswith(".tgz"):
            self.answer(200, tarball(name.partition("/")[0]))
        else:
            self.answer(404, b"{}")

    def do_HEAD(self):
        self.answer(405, b"")

    def _described(self, name):
        digest = base64.b64encode(hashlib.sha512(tarball(name)).digest()).decode()
        dist = {
            "tarball": f"http://{self.server.host}/npm/{name}/-/{name}-1.0.0.tgz",
            "integrity": f"sha512-{digest}",
        }
        version = {"name": name, "version": "1.0.0", "bin": {name: "cli.js"}, "dist": dist}
        return {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
