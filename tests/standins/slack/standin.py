"""The server, and the controls for how it behaves towards the app."""

from aiohttp import web

from .api.gateway import ADDRESSES, Gateway
from .api.methods import METHODS
from .delivery import Courier
from .faults import Hold
from .interacting import Interacting
from .looking import Looking
from .page.server import Page
from .rates import RateLimits
from .signed_http import SignedHttp
from .socket_mode import SocketMode
from .talking import Talking


def _setting_of(part, name):
    def write(slack, value):
        setattr(getattr(slack, part), name, value)
        slack.changed()

    return property(lambda slack: getattr(getattr(slack, part), name), write)


class SlackStandin(Talking, Interacting, Looking):
    """Slack on a loopback port: `async with SlackStandin() as slack`."""

    answer_pings = _setting_of("socket_mode", "answer_pings")
    ack_timeout = _setting_of("courier", "ack_timeout")
    retry_delays = _setting_of("courier", "retry_delays")
    banner = _setting_of("page", "banner")
    draft = _setting_of("page", "draft")

    def __init__(self, port=0):
        super().__init__()
        self.calls, self.rejections, self.throttled = [], [], 0
        self.socket_mode = SocketMode(on_connect=self._app_connected)
        self.courier = Courier(self.socket_mode)
        self.page = Page(self)
        self._gateway = Gateway(self)
        self._port = port

    async def __aenter__(self):
        app = web.Application(client_max_size=256 * 2**20)
        app.add_routes(
            [*self._gateway.routes(), *self.page.routes(), web.get("/link", self.socket_mode.serve)]
        )
        # Requests that are being held never end by themselves, so don't wait for them.
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.02)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.api_url, self.page_url = f"{self.origin}/api/", f"{self.origin}/"
        return self

    async def __aexit__(self, *exception):
        self.socket_mode.drop()
        await self._runner.cleanup()
        await self.courier.close()

    def use_http(self, url):
        self.courier.transport = SignedHttp(url, self.signing_secret)
        self._app_connected()

    @property
    def sockets(self):
        return len(self.socket_mode.connections)

    async def wait_for_socket(self, timeout=30):
        await self.until(lambda: self.sockets, timeout)

    async def disconnect(self, reason="refresh_requested"):
        await self.socket_mode.disconnect(reason)

    async def drop_sockets(self):
        self.socket_mode.drop()

    @property
    def unacked(self):
        """Deliveries that were tried and never acknowledged; one still on its first try doesn't count."""
        return [each for each in self.courier.deliveries if each.tried.is_set() and not each.acked]

    def enforce_rate_limits(self, scale=1):
        self._gateway.rates = RateLimits(scale)

    def fail(self, method, kind, times=1, when=None):
        """`kind` is "lost_reply", an HTTP status, or the name of a Slack error."""
        self._gateway.failures.add(_known(method), kind, times, when)

    def hold(self, method, when=None, after_effect=True):
        hold = Hold(method, after_effect)
        self._gateway.holds.add(_known(method), hold, 1, when)
        return hold

    def _app_connected(self):
        self.courier.hurry_retries()
        self.changed()


def _known(method):
    if method not in METHODS and method not in ADDRESSES:
        raise ValueError(f"the stand-in has no method {method}")
    return method
