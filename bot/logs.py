"""One log on standard error, for us and our libraries, with the service's secrets taken out."""

import logging
import sys

import structlog

from core.config.secrets import Secrets
from storage.database import Unreachable

OWN_PACKAGES = ("bot", "core", "storage")


def configure_logs(secrets: Secrets) -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        _shorten_outage,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    # The default traceback would print local variables.
    render = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                lambda logger, level, event: secrets.redact(render(logger, level, event)),
            ],
        )
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in OWN_PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)


def _shorten_outage(
    _logger: object, _level: str, event: structlog.typing.EventDict
) -> structlog.typing.EventDict:
    """That the database is away is no bug, and needs no traceback."""
    error = sys.exception() if event.get("exc_info") is True else event.get("exc_info")
    if isinstance(error, Unreachable):
        del event["exc_info"]
        event["cause"] = "The database can't be reached: " + str(error.orig).partition("\n")[0]
    return event
