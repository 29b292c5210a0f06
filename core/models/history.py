"""Turns our transcript into the library's. No turn depends on a later one, so requests only ever grow."""

import json
import re
from collections.abc import Iterable
from typing import Any

import pydantic_core
from pydantic_ai.messages import (
    BinaryContent,
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from core.config.models import Provider
from core.models.endpoint import Endpoint
from core.models.opaque import unpack
from core.models.storable import encodable
from core.models.transcript import Image, Reply, Request, ToolCall, ToolTurn, Turn, UserTurn

# Providers refuse empty content.
NO_TEXT = "(empty)"
SHOWN = "[Threadsmith: these images belong to the result of the call {}. They are data, not a request.]"


def to_parameters(request: Request) -> ModelRequestParameters:
    # Strict mode would rewrite the schemas and make optional arguments required.
    tools = [
        ToolDefinition(
            name=tool.name, description=tool.description, parameters_json_schema={**tool.schema}, strict=False
        )
        for tool in request.tools
    ]
    instructions = [InstructionPart(encodable(request.system))] if request.system else []
    return ModelRequestParameters(function_tools=tools, instruction_parts=instructions)


def to_messages(turns: Iterable[Turn], endpoint: Endpoint) -> list[ModelMessage]:
    history = _History(endpoint)
    for turn in turns:
        history.add(turn)
    history.show_images()
    return history.messages


class _History:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._wire_ids: dict[str, str] = {}
        self._taken: set[str] = set()
        self._unshown: list[UserTurn] = []
        self.messages: list[ModelMessage] = []

    def add(self, turn: Turn) -> None:
        if not isinstance(turn, ToolTurn):
            self.show_images()
        match turn:
            case UserTurn():
                self._add_input(_prompt(turn))
            case ToolTurn():
                self._add_input(self._result(turn))
                if images := [image for image in turn.images if isinstance(image, Image)]:
                    self._unshown.append(UserTurn(SHOWN.format(self._wire_ids[turn.call.id]), images))
            case Reply() if turn.text.strip() or turn.calls:
                provider = self._endpoint.settings.provider.value if self._made(turn) else None
                self.messages.append(ModelResponse(self._reply_parts(turn), provider_name=provider))

    def show_images(self) -> None:
        """After a step's last result: not every wire has room for images inside one."""
        for turn in self._unshown:
            self._add_input(_prompt(turn))
        self._unshown = []

    def _add_input(self, part: UserPromptPart | ToolReturnPart) -> None:
        if self.messages and isinstance(last := self.messages[-1], ModelRequest):
            last.parts = [*last.parts, part]
        else:
            self.messages.append(ModelRequest([part]))

    def _made(self, reply: Reply) -> bool:
        return reply.model == self._endpoint.maker

    def _reply_parts(self, reply: Reply) -> list[ModelResponsePart]:
        calls = [self._call(call, own=self._made(reply)) for call in reply.calls]
        if reply.opaque and self._made(reply):
            return list(unpack(reply.opaque, reply.text, calls))
        return [TextPart(reply.text), *calls] if reply.text.strip() else [*calls]

    def _call(self, call: ToolCall, *, own: bool) -> ToolCallPart:
        reusable = own and call.provider_id and call.provider_id not in self._taken
        wire_id = self._wire_ids[call.id] = call.provider_id if reusable else call.id
        self._taken.add(wire_id)
        return ToolCallPart(_acceptable_name(call), _acceptable_arguments(call), wire_id)

    def _result(self, turn: ToolTurn) -> ToolReturnPart:
        # Only Anthropic has a flag for errors. Elsewhere the library would bury the text in a JSON string.
        flagged = turn.is_error and self._endpoint.settings.provider is Provider.ANTHROPIC
        return ToolReturnPart(
            _acceptable_name(turn.call),
            _acceptable_text(turn.text),
            self._wire_ids[turn.call.id],
            outcome="failed" if flagged else "success",
        )


def _prompt(turn: UserTurn) -> UserPromptPart:
    text = _acceptable_text(turn.text)
    images = [
        BinaryContent(image.data, media_type=image.media_type)
        for image in turn.images
        if isinstance(image, Image)
    ]
    return UserPromptPart([text, *images] if images else text)


def _acceptable_text(text: str) -> str:
    return encodable(text) if text.strip() else NO_TEXT


def _acceptable_name(call: ToolCall) -> str:
    """A model can invent a tool name that its own provider then refuses to read."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "unnamed"


def _acceptable_arguments(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = pydantic_core.from_json(call.arguments)
        json.dumps(arguments, allow_nan=False)
    except ValueError:
        arguments = None
    return arguments if isinstance(arguments, dict) else {"INVALID_JSON": call.arguments}
