"""The OpenAPI document, from the handlers' annotations and the pydantic models."""

import inspect
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from bot.api import payloads, problems
from bot.api.event_payloads import Event
from bot.api.rest.operations import Operation

Json = dict[str, Any]
References = Mapping[type[Any], Json]
EVENT_STREAM = "text/event-stream"
_PROBES = {
    "/healthz": "Whether the process is alive.",
    "/readyz": "Whether it is ready for work; 503 if not.",
}


def document(operations: Sequence[Operation]) -> Json:
    references, schemas = _schemas(operations)
    paths: dict[str, Json] = defaultdict(dict, {path: _probe(summary) for path, summary in _PROBES.items()})
    for operation in operations:
        paths[operation.path][operation.method.lower()] = _describe(operation, references)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Threadsmith", "version": version("threadsmith")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _schemas(operations: Sequence[Operation]) -> tuple[References, Json]:
    given: list[type[BaseModel]] = [
        payloads.Problem,
        Event,
        *(each.gives for each in operations if each.gives),
    ]
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(model, "serialization") for model in given]
    models += [(each.takes["body"], "validation") for each in operations if "body" in each.takes]
    references, top = models_json_schema(models, ref_template="#/components/schemas/{model}")
    return {model: reference for (model, _), reference in references.items()}, top["$defs"]


def _describe(operation: Operation, references: References) -> Json:
    summary, _, details = (inspect.getdoc(operation.handler) or "").partition("\n\n")
    problem = {
        "description": "An error.",
        "content": {problems.MEDIA_TYPE: {"schema": references[payloads.Problem]}},
    }
    described: Json = {
        "operationId": operation.handler.__name__,
        "tags": [operation.path.split("/")[2]],
        "summary": summary,
        "description": details,
        "parameters": _parameters(operation),
        "responses": {str(operation.status): _success(operation, references), "default": problem},
    }
    if body := operation.takes.get("body"):
        described["requestBody"] = {
            "required": any(each.is_required() for each in body.model_fields.values()),
            "content": {"application/json": {"schema": references[body]}},
        }
    return described


def _success(operation: Operation, references: References) -> Json:
    response: Json = {"description": HTTPStatus(operation.status).phrase}
    if operation.status == HTTPStatus.NO_CONTENT:
        return response
    schema = references[operation.gives] if operation.gives else {"type": "string"}
    if operation.media_type == EVENT_STREAM:
        data = {"type": "string", "contentMediaType": "application/json", "contentSchema": references[Event]}
        frame = {"id": {"type": "string"}, "event": {"type": "string"}, "data": data}
        schema = {"type": "object", "properties": frame}
    return response | {"content": {operation.media_type: {"schema": schema}}}


def _parameters(operation: Operation) -> list[Json]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", operation.path)
    ]
    for part, place in (("query", "query"), ("headers", "header")):
        fields = operation.takes[part].model_json_schema()["properties"] if part in operation.takes else {}
        parameters += [
            # A parameter is never null, only absent.
            {
                "name": name,
                "in": place,
                "description": field.get("description", ""),
                "schema": field.get("anyOf", [field])[0],
            }
            for name, field in fields.items()
        ]
    return parameters


def _probe(summary: str) -> Json:
    parts = {"type": "object", "additionalProperties": {"type": "boolean"}}
    answer = {"description": "The state of each part.", "content": {"application/json": {"schema": parts}}}
    return {"get": {"summary": summary, "security": [], "responses": {"200": answer, "default": answer}}}
