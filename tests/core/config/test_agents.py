"""Mistakes in [agents.*], and in the projects that name one."""

import pytest

from bot.config import validate
from core.errors import ConfigError

URL = {"model_url": "https://models.example.com/v1"}


@pytest.mark.parametrize(
    ("agent", "project", "complaint"),
    [
        ({}, {"mode": "ask"}, "projects.shop.mode: the agent coder can act without asking"),
        ({}, {"mode": "Edit"}, "so edit mode can't bind it"),
        ({}, {}, "hooks.alerts.mode: the agent coder can act without asking"),
        ({}, {"agent": "codr"}, "did you mean 'coder'"),
        ({"command": []}, {}, "agents.coder.command"),
        ({"api_key_env": "KEY"}, {}, "set 'model_url'"),
        (URL, {}, "put {model_url} in"),
        (URL | {"env": {"URL": "{model_url}"}}, {}, "put {model_key} in"),
        ({"model_url": "https://me:word@models.example.com"}, {}, "no password"),
    ],
)
def test_a_mistake_is_named(agent, project, complaint, tmp_path):
    table = {
        "agents": {"coder": {"command": "coder --acp"} | agent},
        "projects": {"shop": {"repo": "/srv/shop", "agent": "coder"} | project},
        "hooks": {"alerts": {"secret_env": "SECRET", "prompt": "Look.", "mode": "edit"}},
    }
    with pytest.raises(ConfigError) as raised:
        validate(table, tmp_path, source="test")

    assert complaint in str(raised.value)
