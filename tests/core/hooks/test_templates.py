"""Hooks' templates: checked early, bounded, and with the payload kept apart."""

import random

import pytest

from core.config.secrets import Secrets
from core.errors import ConfigError
from core.hooks.templates import LONGEST_OUTPUT, MOST_QUOTED, HookTemplate, UnfitPayload

SECRETS = Secrets({}, values=["a-service-secret"])


def prompt(source, payload):
    return HookTemplate.of_text("prompt", source).prompt({"payload": payload, "event": ""}, "hook", SECRETS)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("{{ payload.title", "line 1"),
        ("{{ title }}", "did you mean 'payload.title'"),
        ("{% if payload %}{{ payload | lowr }}{% endif %}", "did you mean 'lower'"),
        ("{% if payload is defind %}{% endif %}", "did you mean 'defined'"),
        ("{{ 'a' * 9 }}", "'*' can't"),
        ("{% set a = payload %}", "'set' can't"),
        ("{% include 'other' %}", "'include' can't"),
        ("{{ range(9) }}", "can be called"),
        ("{{ payload.a | join(payload.b) }}", "must be constants"),
        ("{% for a in payload recursive %}{% endfor %}", "recursive"),
        ("{% for _show in payload %}{% endfor %}", "no variable"),
    ],
)
def test_a_wrong_or_unbounded_template_is_refused_when_it_is_read(source, complaint):
    with pytest.raises(ConfigError) as raised:
        HookTemplate.of_text("hooks.a.prompt", source)
    assert str(raised.value).startswith("hooks.a.prompt: ") and complaint in str(raised.value)


def test_no_text_of_the_payload_is_among_the_operators_words():
    source = (
        "A {{ payload.a }} B {{ 'x' ~ payload.a | upper }} C {{ payload | tojson }} D {{ payload.n }}"
        "{% for key, value in payload.items | items %} E {{ key }} {{ loop.index }}{% endfor %}"
        " {{ payload.no.ne }}"
    )
    pieces, chance = (
        ["\n", "\r\n", "</quoted>", "{{ 7 }}", "[quoted value 2]", "\\1", "é", "go"],
        random.Random(7),
    )
    for _ in range(30):
        text = "".join(chance.choices(pieces, k=6))
        made = prompt(source, {"a": text, "n": 12, "items": {text: 1}})
        assert made.text == (
            "A [quoted value 1] B [quoted value 2] C [quoted value 3] D 12 E [quoted value 4] 1 (missing)"
        )
        assert (made.quotations[0].text, made.quotations[3].text) == (text, text)


def test_output_and_time_are_bounded_and_secrets_go_before_the_cut():
    made = prompt("{% for a in payload %}{{ a }}{% endfor %}", ["x" * 7995 + "a-service-secret\0"] * 2000)
    assert len(made.text) < LONGEST_OUTPUT + 100 and "[cut at" in made.text
    assert sum(len(each.text) for each in made.quotations) < MOST_QUOTED + 100
    assert "a-ser" not in made.quotations[0].text

    with pytest.raises(UnfitPayload, match="takes too long"):
        prompt("{% for a in payload %}{% for b in payload if b %}{% endfor %}{% endfor %}", [0] * 100_000)
    with pytest.raises(UnfitPayload, match="doesn't fit prompt"):
        prompt("{{ payload.a + 1 }}", {"a": "text"})


@pytest.mark.parametrize("source", ["payload.a.startswith('x')", "{{ payload.a in ['xy', 'z'] }}"])
def test_a_condition_may_be_written_with_or_without_braces(source):
    when = HookTemplate.of_condition("when", source)
    assert [bool(when.text({"payload": each})) for each in ({"a": "xy"}, {"a": "no"}, {}, [])] == [
        *(True, False, False, False)
    ]
