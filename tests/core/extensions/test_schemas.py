import json
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.config.extensions import tool_name
from core.extensions.schemas import UnusableSchema, fit

WORDS = st.sampled_from(
    ["$ref", "#", "#/$defs/a", "$defs", "a", "type", "array", "items", "anyOf", "properties"]
)
VALUES = st.recursive(
    WORDS | st.booleans() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=12,
)


@given(st.from_regex(r"[a-z0-9][a-z0-9._-]{0,63}", fullmatch=True), st.text(min_size=1))
def test_every_name_suits_every_provider(server, tool):
    assert re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", tool_name(server, tool))


@given(st.dictionaries(WORDS, VALUES))
def test_any_schema_becomes_a_plain_object_or_is_refused(schema):
    with suppress(UnusableSchema):
        fitted = fit(schema).schema
        assert fitted["type"] == "object" and set(fitted) <= {"type", "properties", "required"}


def test_references_choices_and_old_drafts_are_rewritten():
    node = {"type": "object", "properties": {"next": {"$ref": "#/definitions/node"}}}
    fitted = fit(
        {
            "$schema": "http://json-schema.org/draft-04/schema#",
            "definitions": {"node": node},
            "properties": {"ids[]": {"type": "array", "required": True}},
            "required": ["ids[]"],
            "oneOf": [{"properties": {"id": {"$ref": "#/definitions/node"}}, "required": ["id"]}],
        }
    )

    assert fitted.real_names == {"ids__": "ids[]", "id": "id"}
    assert fitted.schema == {
        "type": "object",
        "properties": {"ids__": {"type": "array", "items": {}}, "id": node | {"properties": {"next": {}}}},
        "required": ["ids__"],
    }


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"properties": {"a": {"type": "text"}}}, "not valid at"),
        ({"properties": {"a": {"description": "x" * 20_000}}}, "larger than"),
        (json.loads('{"not":' * 30 + "{}" + "}" * 30), "too deeply"),
    ],
)
def test_what_would_fail_every_request_is_refused(schema, cause):
    with pytest.raises(UnusableSchema, match=cause):
        fit(schema)
