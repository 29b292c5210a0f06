import pytest

from core.config.projects import Mode, Project
from core.policy.effects import Effect, Intent
from core.policy.policy import Allow, Ask, Confinement, Deny, Policy
from core.policy.shell import is_harmless


def judge(command, rules, *, mode="edit", grants=(), **carried):
    policy = Policy(Project(repo="/r", rules=rules), Mode(mode), Confinement.SANDBOX, grants)
    return policy.judge(Intent("bash", Effect.COMMAND, command, **carried))


def allowing(*prefixes):
    return [{"prefix": prefix, "action": "allow"} for prefix in prefixes]


def test_a_variable_voids_every_prefix_and_no_grant_is_offered():
    for command in ("make test", "ls && make test"):
        judged = judge(command, allowing("ls", "make test"), variables=("PATH",))
        assert judged.demands[0].reason.startswith("PATH changed earlier")
        assert judged.grantable == ()


def test_a_folder_voids_a_prefix_until_that_very_folder_is_allowed():
    rules = allowing("cd", "ls", "make test")
    judged = judge("make test", rules, folder="my app")
    assert [grant.prefix for grant in judged.grantable] == ["cd 'my app'", "make test"]
    assert isinstance(judge("make test", [], grants=judged.grantable, folder="my app"), Allow)
    assert isinstance(judge("make test", [], grants=judged.grantable, folder="my app/vendor"), Ask)
    assert isinstance(judge("ls; cd ..", rules, folder="/tmp"), Allow)
    assert isinstance(judge("./ls", allowing("./ls"), folder="/tmp"), Ask)


@pytest.mark.parametrize(
    ("start", "target", "end"),
    [
        (None, "web/", "web"),
        (None, "/sandbox/checkout/web", "web"),
        ("web", "../api", "api"),
        (None, "/a", "/a"),
    ],
)
def test_a_grant_covers_the_folder_that_its_own_command_moves_to(start, target, end):
    grants = judge(f"cd {target} && make test", [], folder=start).grantable
    assert isinstance(judge("git status", allowing("git status"), grants=grants, folder=end), Allow)
    assert isinstance(judge("make test", [], grants=grants, folder=f"{end}/vendor"), Ask)


def test_all_else_is_judged_as_ever():
    carried = {"folder": "/tmp", "variables": ("PATH",)}
    assert isinstance(judge("make", [], mode="standard", **carried), Allow)
    assert isinstance(judge("make", [{"tool": "bash", "action": "allow"}], **carried), Allow)
    for command in ("terraform apply", "$CARRIED"):
        for action, ruling in (("deny", Deny), ("ask", Ask)):
            rule = {"prefix": "terraform apply", "action": action}
            assert isinstance(judge(command, [rule], mode="auto", **carried), ruling)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("TZ", ["Europe/Oslo"], True),
        ("NO_COLOR", [], True),
        ("RUST_LOG", ["shop=debug,hyper=info"], True),
        ("COLUMNS", ["$(shell id)"], False),
        ("LANG", ["/tmp/locale"], False),
        ("LANG", ["a/../../tmp"], False),
        ("HOME", [], False),
        ("PYTEST_ADDOPTS", ["x"], False),
        ("SOMETHING_NEW", ["1"], False),
    ],
)
def test_only_known_variables_with_plain_values_are_harmless(name, values, expected):
    assert is_harmless(name, values) is expected
