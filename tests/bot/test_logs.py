import subprocess
import sys

import pytest

SCRIPT = """
import logging, sys, structlog
from bot.logs import configure_logs
from core.config.secrets import Secrets
from core.config.settings import LogFormat

secret = 'a "quoted"\\nkey-material'
configure_logs(Secrets({}, values=[secret]), LogFormat(sys.argv[1]))
try:
    raise ValueError(secret)
except ValueError as error:
    structlog.get_logger("core").exception(f"Failed with {secret}", causes=[{"first": error}])
logging.getLogger("dbos").warning("Refused %s", secret)
"""


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_secret_that_rendering_would_escape_is_redacted(log_format):
    log = subprocess.run([sys.executable, "-c", SCRIPT, log_format], capture_output=True, text=True).stderr

    assert (log.count("[redacted]"), "key-material" in log, "Traceback" in log) == (4, False, True)
