import subprocess
import sys

SLOW_AND_NOT_ALWAYS_NEEDED = {
    *("alembic", "boto3", "dbos", "jinja2", "mcp", "playwright", "psycopg"),
    *("rich", "sqlalchemy.dialects.postgresql"),
}
PROBE = """
import sys
from bot.tuning import importing
with importing():
    import bot.logs, bot.app
print(*sys.modules)
import rich
"""


def test_a_start_leaves_slow_imports_until_they_are_needed():
    probed = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True, check=True)

    imported = set(probed.stdout.split())
    assert "bot.app" in imported
    assert imported & SLOW_AND_NOT_ALWAYS_NEEDED == set()
