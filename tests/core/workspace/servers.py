"""Small HTTP servers on loopback, for sandboxes to reach or to be kept from."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GET = "curl -sS --max-time 60"


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.headers["Host"], self.path))
        self.answer(200, body or b"hello\n")

    do_POST = do_GET

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(address="127.0.0.1", handler=Echo):
    with ThreadingHTTPServer((address, 0), handler) as server:
        server.seen, server.host = [], f"{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
