import os

import pytest

from core.config.overrides import PREFIX


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder, with none of the developer's own settings or secrets in reach."""
    for name in list(os.environ):
        if name.startswith((PREFIX, "SLACK_")) or name.endswith(("_KEY", "_TOKEN", "_BASE_URL")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "here"
