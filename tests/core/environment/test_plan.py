"""Who says how a project is installed."""

import pytest

from core.environment.inference import Inference, ProjectPart
from core.environment.managers.manager import Ecosystem, Install
from core.environment.plan import RECIPE_FILE, SetupDraft
from core.workspace.workspaces import Workspaces
from tests.core.workspace.bench import SECRETS, sh

RECIPE = 'setup = "echo file > made"\nbuild = "echo file"\n[env]\nA = "file"\nB = "file"\n'


async def plan_of(bench, draft=None, **project):
    async def accepted(_):
        return draft

    bench.configure(**project)
    workspaces = Workspaces(bench.settings, SECRETS, bench.sandbox, accepted=accepted)
    return await workspaces.environments("shop").planner.trusted()


async def test_the_config_wins_over_the_file_and_that_over_a_draft_and_that_over_inference(unconfined):
    draft = SetupDraft(setup="draft", env={"B": "draft", "C": "draft"})
    unconfined.commit({"requirements.txt": "tax\n"})
    assert "requirements.txt" in (await plan_of(unconfined)).setup
    assert (await plan_of(unconfined, draft)).setup == "draft"
    unconfined.commit({RECIPE_FILE: "\ufeff" + RECIPE.replace("\n", "\r\n")})
    assert (await plan_of(unconfined, draft)).setup == "echo file > made"
    plan = await plan_of(unconfined, draft, setup=False, env={"A": "config"})
    assert (plan.setup, plan.build, plan.env) == ("", "echo file", {"A": "config", "B": "file", "C": "draft"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("setup = ", "Invalid value"),
        ("setup = 3", "setup"),
        ('setup_secrets = ["TOKEN"]', "setup_secrets"),
        ('mounts = ["/"]', "mounts"),
        (b"setup = '\xff'", "utf-8"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
)
async def test_a_wrong_file_is_named_and_commands_still_run(bench, text, cause):
    bench.commit({RECIPE_FILE: text})
    async with bench.open() as workspace:
        result = await workspace.run("echo ran", 60)
    [problem] = result.problems
    assert (
        result.output == "ran\n" and problem.startswith(f"{RECIPE_FILE} can't be used") and cause in problem
    )


async def test_the_agents_edit_of_the_file_is_not_obeyed(bench):
    bench.commit({RECIPE_FILE: RECIPE})
    async with bench.open() as workspace:
        await sh(workspace, f"sed -i s/file/agent/ {RECIPE_FILE}")
        async with bench.workspaces.open_trial(
            "one", "shop", workspace.base, await workspace.snapshot()
        ) as trial:
            assert await sh(trial, "cat made; echo $A") == "file\nfile\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"Makefile": "test := 1\n"}, []),
        ({"Makefile": "check: all\n"}, [("make", ".")]),
        (
            {
                "api/setup.py": "",
                "api/test_a.py": "def test(): pass",
                "web/package.json": '{"scripts": {"test": "jest"}}',
            },
            [("api-pytest", "api"), ("web-npm", "web")],
        ),
        (
            {
                f"{each}/package.json": '{"scripts": {"test": "jest"}}'
                for each in ("examples/a", "perf-testing")
            },
            [],
        ),
    ],
)
async def test_each_part_of_a_repository_gets_its_checks(unconfined, files, expected):
    unconfined.commit(files)
    assert [(check.name, check.cwd) for check in (await plan_of(unconfined)).checks] == expected


async def test_the_operators_own_setup_gets_the_servers_toolchain(unconfined, monkeypatch):
    async def pinning(*_):
        return Inference((ProjectPart(".", Install("pip", setup="install", path=("/pinned/bin",))),))

    monkeypatch.setattr("core.environment.plan.infer", pinning)
    setups = ({}, {"setup": "install"}, {"setup": "own"}, {"setup": False})
    paths = [(await plan_of(unconfined, **each)).path for each in setups]
    assert paths == [("/pinned/bin",), ("/pinned/bin",), (), ()]


async def test_files_that_defeat_inference_are_named_and_commands_still_run(bench, monkeypatch):
    async def detect(*_):
        raise ValueError

    monkeypatch.setattr("core.environment.inference.ECOSYSTEMS", [Ecosystem(("odd.toml",), detect)])
    async with bench.open() as workspace:
        result = await workspace.run("echo ran", 60)
    assert result.output == "ran\n" and "odd.toml" in result.problems[0]
