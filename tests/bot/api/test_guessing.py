"""A short token or secret can't be found by trying, and nobody can lock out a long one."""

from types import SimpleNamespace

import pytest
from aiohttp.test_utils import make_mocked_request

from bot.api import limits
from bot.api.auth import TokenAuth
from bot.api.limits import GUESSES_PER_MINUTE
from bot.api.problems import ProblemError
from bot.config import validate
from core.config.secrets import Secrets
from core.policy.identities import identities_of
from core.policy.policy import Confinement
from core.sessions.governance import Governance

SHORT, LONG = "sesame", "long" * 8


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(limits, "time", clock)
    return clock


def door(folder, **tokens):
    clients = {name.lower(): {"token_env": name, "projects": ["shop"]} for name in tokens}
    settings = validate({"projects": {"shop": {"repo": "/srv/shop"}}, "clients": clients}, folder, "file")
    auth = TokenAuth(Governance(settings, Confinement.SANDBOX, identities_of(settings)), Secrets(tokens))

    def status(token):
        try:
            auth.admit(make_mocked_request("GET", "/", {"Authorization": f"Bearer {token}"}))
        except ProblemError as problem:
            return problem.status
        return 200

    return status


def test_after_many_wrong_tokens_the_right_short_one_looks_like_them(tmp_path, clock):
    status = door(tmp_path, WEAK=SHORT, STRONG=LONG)
    assert {status(SHORT) for _ in range(GUESSES_PER_MINUTE + 1)} == {200}
    assert {status(number) for number in range(GUESSES_PER_MINUTE)} == {401}

    assert [status(token) for token in ("wrong", SHORT, LONG, LONG + "x")] == [429, 429, 200, 401]
    clock.now += 1
    assert status(SHORT) == 200


def test_where_every_token_is_long_a_wrong_one_is_just_wrong(tmp_path, clock):
    status = door(tmp_path, STRONG=LONG)

    assert {status(number) for number in range(GUESSES_PER_MINUTE + 1)} == {401}
