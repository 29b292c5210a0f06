"""An operator who edits the config and `.env` of a running service."""

import re
import signal

from tests.e2e.console import LINK, visitor_with
from tests.support import until

OUTCOME = re.compile(r".*(?:Reloaded the config|was not reloaded).*")


def write_env(service, **values):
    service.folder.mkdir(exist_ok=True)
    service.env = getattr(service, "env", {}) | values
    (service.folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in service.env.items()))


async def hang_up(service):
    """Returns the log's line on how it went."""
    before = len(OUTCOME.findall(service.log))
    service.process.send_signal(signal.SIGHUP)
    return (await until(lambda: OUTCOME.findall(service.log)[before:], "a reload's outcome"))[0]


async def reload(service, **variables):
    service.write_config()
    write_env(service, **variables)
    assert "Reloaded" in (outcome := await hang_up(service)), outcome


async def sign_in(service, *arguments):
    _, output, _ = await service.run("login", *arguments)
    return await visitor_with(LINK.search(output)[0])
