import json
import os
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

ORDERS = []


class Shop(SimpleHTTPRequestHandler):
    def do_POST(self):
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        ORDERS.append(order | {"id": len(ORDERS) + 1})
        self.answer(201, ORDERS[-1])

    def do_GET(self):
        if self.path.startswith("/api/orders/"):
            order = ORDERS[int(self.path.rpartition("/")[2]) - 1]
            self.answer(200, order | {"cookie": self.headers["Cookie"]})
        else:
            super().do_GET()

    def answer(self, status, order):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Location", f"/api/orders/{order['id']}")
        self.send_header("Set-Cookie", "visitor=known; Path=/")
        self.end_headers()
        self.wfile.write(json.dumps(order).encode())


print("Opening the shop")
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Shop).serve_forever()
