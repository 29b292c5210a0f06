"""A company's network on loopback: a private authority, a registry under it, and a proxy."""

import base64
import hashlib
import io
import json
import select
import socket
import ssl
import tarfile
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from http.server import ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.core.workspace.servers import Echo, serving
from tests.standins import packages

PASSWORD = "pr@xy/pass:word-0123"
TOKEN = base64.b64encode(f"ci:{PASSWORD}".encode()).decode()
WHEEL = "acme_tax-1.0-py3-none-any.whl"


class Authority:
    def __init__(self, folder, name="Acme"):
        self.folder, self.name = folder, x509.Name.from_rfc4514_string(f"CN={name}")
        self.key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(*[False] * 5, True, True, False, False)
        self.certificate = self._signed(self.name, self.key, x509.BasicConstraints(True, None), usage)
        self.pem = self.certificate.public_bytes(Encoding.PEM)
        self.file = folder / f"{name}.pem"
        self.file.write_bytes(self.pem)

    def context_for(self, *names):
        key = ec.generate_private_key(ec.SECP256R1())
        hosts = x509.SubjectAlternativeName([x509.DNSName(name) for name in names])
        certificate = self._signed(x509.Name.from_rfc4514_string(f"CN={names[0]}"), key, hosts)
        (file := self.folder / "server.pem").write_bytes(
            certificate.public_bytes(Encoding.PEM) + key_text(key)
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file)
        return context

    def _signed(self, subject, key, *extensions):
        now, day = datetime.now(UTC), timedelta(days=1)
        draft = x509.CertificateBuilder(
            self.name, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        for extension in (
            *extensions,
            own,
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key()),
        ):
            draft = draft.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return draft.sign(self.key, hashes.SHA256())


def key_text(key):
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def wheel():
    return packages.wheel("acme_tax", "1.0", {"acme_tax.py": "RATE = 19\n"})


def tarball(name):
    files = {
        "package.json": json.dumps({"name": name, "version": "1.0.0"}),
        "index.js": "exports.rate = 19\n",
    }
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()


class Registry(Echo):
    """Has acme-tax for pip at /simple, and any name for npm at /npm. Files come from `server.files`."""

    def do_GET(self):
        self.server.seen.append((self.headers["Host"], path := unquote(self.path)))
        files = self.server.files
        if path == "/simple/acme-tax/":
            self.answer(200, f'<a href="{files}/{WHEEL}">{WHEEL}</a>'.encode(), Content_Type="text/html")
        elif path == f"/{WHEEL}":
            self.answer(200, self.server.made.setdefault(path, wheel()))
        elif path in self.server.made:
            self.answer(200, self.server.made[path])
        elif path.startswith("/npm/"):
            name = path.removeprefix("/npm/")
            content = self.server.made.setdefault(file := f"/{name}/-/1.0.0.tgz", tarball(name))
            dist = {"tarball": files + file, "shasum": hashlib.sha1(content).hexdigest()}
            versions = {"1.0.0": {"name": name, "version": "1.0.0", "dist": dist}}
            page = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
            self.answer(200, json.dumps(page).encode(), Content_Type="application/json")
        else:
            self.answer(404, b"")


@contextmanager
def registry(authority, name, files_name=None, address="127.0.0.2", handler=Registry):
    with ThreadingHTTPServer((address, 0), handler) as server:
        context = authority.context_for(name, files_name or name)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.seen, server.made, server.host = [], {}, f"{name}:{server.server_port}"
        server.url, server.files = (
            f"https://{server.host}",
            f"https://{files_name or name}:{server.server_port}",
        )
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


class CompanyProxy(Echo):
    """Wants a password, and knows only the names in `server.names`. It keeps connections open regardless."""

    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_CONNECT(self):
        if address := self.admitted(urlsplit(f"//{self.path}")):
            with socket.create_connection(address) as host, suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\nVia: company\r\n\r\n")
                other = {host: self.connection, self.connection: host}
                while chunk := (source := select.select(other, [], [])[0][0]).recv(65536):
                    other[source].sendall(chunk)
        self.close_connection = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if address := self.admitted(url := urlsplit(self.path)):
            host = HTTPConnection(*address)
            headers = {name: value for name, value in self.headers.items() if not name.startswith("Proxy-")}
            host.request(self.command, url._replace(scheme="", netloc="").geturl(), body, headers)
            with host.getresponse() as response:
                self.answer(
                    response.status, response.read(), Content_Type=response.headers.get_content_type()
                )
            host.close()
        self.close_connection = False

    do_POST = do_TRACE = do_GET

    def admitted(self, url):
        self.server.seen.append((self.command, url.netloc))
        # As real ones do, its error pages quote the request.
        page = f"{self.headers}\n{quote(str(self.headers))}".encode()
        if self.headers["Proxy-Authorization"] != f"Basic {TOKEN}":
            self.answer(407, page, Proxy_Authenticate="Basic")
        elif url.hostname not in self.server.names:
            self.answer(403, page)
        else:
            return self.server.names[url.hostname], url.port
        return None


@contextmanager
def company_proxy(*names):
    with serving(handler=CompanyProxy) as server:
        server.names = dict.fromkeys(names, "127.0.0.2")
        server.url = f"http://ci:{quote(PASSWORD, '')}@{server.host}"
        yield server
