import pytest

from core.config.forge import ForgeKind
from core.hooks.authors import authors_in

ADA, BOB = {"login": "Ada"}, {"login": "bob"}


@pytest.mark.parametrize(
    ("forge", "payload", "authors"),
    [
        ("github", {"comment": {"user": ADA}, "issue": {"user": BOB}, "sender": ADA}, ["github:ada"]),
        ("github", {"issue": {"user": ADA}, "sender": BOB}, ["github:ada", "github:bob"]),
        ("github", {"workflow_run": {"id": 1}, "sender": ADA}, []),
        ("gitea", {"review": {"content": "Hm"}, "pull_request": {"user": BOB}, "sender": ADA}, ["gitea:ada"]),
        ("gitlab", {"object_kind": "note", "user": {"username": "Ada"}}, ["gitlab:ada"]),
        ("gitlab", {"object_kind": "pipeline", "user": {"username": "Ada"}}, []),
        ("github", {"comment": {"user": {"login": ["ada"]}}, "sender": {"login": "<!here>"}}, []),
        ("github", ["comment"], []),
    ],
)
def test_a_delivery_names_who_wrote_it_and_who_set_it_off(forge, payload, authors):
    assert list(authors_in(payload, ForgeKind(forge))) == authors
