"""`threadsmith mcp`."""

from bot.cli.remote.running import run


def mcp() -> None:
    """Let another agent run tasks here, as an MCP server on standard input and output."""
    from bot.api.mcp.server import serve

    run(serve())
