"""Short ways to talk to `Models` in tests."""

from core.models.transcript import Reply, Request, ToolSpec, ToolTurn, UserTurn

BASH = ToolSpec("bash", "Run a command.", {"type": "object", "properties": {"command": {"type": "string"}}})
GO = UserTurn("go")


async def ask(models, *turns, on_retry=None, on_switch=None):
    """Each reply in `turns` goes through JSON first, as it does in the log."""
    stored = [Reply.model_validate_json(t.model_dump_json()) if isinstance(t, Reply) else t for t in turns]
    return await models.complete("default", Request("Be brief.", stored or [GO], [BASH]), on_retry, on_switch)


def answered(reply, text="ok"):
    return [reply, *(ToolTurn(call, text) for call in reply.calls)]
