"""Small OCI images made of this machine's programs, and a registry for them on loopback."""

import base64
import gzip
import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from functools import cache
from http.server import ThreadingHTTPServer
from pathlib import Path

from tests.core.workspace.servers import Echo
from tests.support import require

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
OCI = "application/vnd.oci.image."
MANIFEST, INDEX = f"{OCI}manifest.v1+json", f"{OCI}index.v1+json"
LOGIN = base64.b64encode(b"ci:registry-password-0123").decode()


class Link(str):
    pass


def require_tools():
    require(shutil.which("skopeo") and shutil.which("umoci"), "skopeo and umoci are not installed")


def layer(files, modes=None):
    """Programs are what starts with #! or is one. Returns the tar."""
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for path, text in files.items():
            entry, data = tarfile.TarInfo(path), text.encode() if isinstance(text, str) else text
            if isinstance(text, Link):
                entry.type, entry.linkname, data = tarfile.SYMTYPE, text, b""
            entry.size, entry.mode = len(data), 0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644
            if path in (modes or {}):
                entry.mode, entry.type = modes[path], tarfile.DIRTYPE if path.endswith("/") else entry.type
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


@cache
def programs(*names):
    """A layer with these in /bin, and their libraries."""
    files = {f"bin/{name}": Path(shutil.which(name, path="/usr/bin:/bin")) for name in names}
    listed = subprocess.run(["ldd", *files.values()], capture_output=True, text=True).stdout
    files |= {path: Path("/", path) for path in re.findall(r"\s/(\S+) \(0x", listed)}
    return layer({name: path.read_bytes() for name, path in files.items()})


def base():
    """No git, no Python, no bash and no prlimit."""
    return programs("sh", "cat", "ls", "sleep", "mkdir")


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Blobs(dict):
    def put(self, kind, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self[digest_of(content)] = content
        return {"mediaType": kind, "digest": digest_of(content), "size": len(content)}

    def image(self, *layers, env=(), architecture=ARCHITECTURE):
        config = {"os": "linux", "architecture": architecture, "config": {"Env": list(env)}}
        config["rootfs"] = {"type": "layers", "diff_ids": list(map(digest_of, layers))}
        packed = [self.put(f"{OCI}layer.v1.tar+gzip", gzip.compress(each, 1, mtime=0)) for each in layers]
        parts = {"config": self.put(f"{OCI}config.v1+json", config), "layers": packed}
        described = self.put(MANIFEST, {"schemaVersion": 2, "mediaType": MANIFEST, **parts})
        return described | {"platform": {"os": "linux", "architecture": architecture}}

    def index(self, *images):
        return self.put(INDEX, {"schemaVersion": 2, "mediaType": INDEX, "manifests": images})


def image_folder(folder, *layers, **how):
    """Returns its name."""
    image = (blobs := Blobs()).image(*layers, **how)
    (folder / "blobs/sha256").mkdir(parents=True, exist_ok=True)
    for digest, content in blobs.items():
        (folder / "blobs" / digest.replace(":", "/")).write_bytes(content)
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [image]}))
    return f"oci:{folder}"


class Registry(Echo):
    def do_GET(self):
        server = self.server
        server.seen.append((self.path, self.headers["Authorization"]))
        kind, name = self.path.split("/")[-2:]
        if server.is_away:
            self.refuse(503, "UNAVAILABLE")
        elif server.is_private and self.headers["Authorization"] != f"Basic {LOGIN}":
            self.refuse(401, "UNAUTHORIZED", WWW_Authenticate='Basic realm="registry"')
        elif self.path == "/v2/":
            self.answer(200, b"{}")
        elif not (content := server.blobs.get(server.tags.get(name, name))):
            self.refuse(404, f"{kind[:-1].upper()}_UNKNOWN")
        elif kind == "manifests":
            self.answer(200, content, Content_Type=json.loads(content)["mediaType"])
        elif server.blobs_at:
            self.answer(307, b"", Location=server.blobs_at + self.path)
        else:
            server.may_send.wait(60)
            self.answer(200, content)

    def refuse(self, status, code, **headers):
        errors = {"errors": [{"code": code, "message": code.lower().replace("_", " ")}]}
        self.answer(status, json.dumps(errors).encode(), Content_Type="application/json", **headers)


class RegistryServer(ThreadingHTTPServer):
    is_away = is_private = False
    blobs_at = None

    def push(self, tag, *layers, **how):
        """Returns its name."""
        return self.tag(tag, self.blobs.image(*layers, **how))

    def tag(self, tag, described):
        self.tags[tag] = described["digest"]
        return f"{self.host}/team/tools:{tag}"

    def downloads(self, tar):
        return sum(path.endswith(digest_of(gzip.compress(tar, 1, mtime=0))) for path, _ in self.seen)

    def handle_error(self, *_):
        """A client that was stopped hangs up."""


@contextmanager
def image_registry(authority=None, name="localhost"):
    """With an authority it speaks HTTPS, at the address that the tests' own names resolve to."""
    require_tools()
    with RegistryServer(("127.0.0.2" if authority else "127.0.0.1", 0), Registry) as server:
        if authority:
            server.socket = authority.context_for(name).wrap_socket(server.socket, server_side=True)
        server.seen, server.blobs, server.tags, server.host = [], Blobs(), {}, f"{name}:{server.server_port}"
        server.may_send = threading.Event()
        server.may_send.set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.may_send.set()
            server.shutdown()
