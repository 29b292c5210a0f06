"""Who says how a project is installed, and what is built from which files."""

import pytest

from core.environment.plan import RECIPE_FILE, Draft
from core.sessions.verdicts import Verdict
from core.workspace.workspaces import Workspaces
from tests.core.checks.conftest import lab, sandbox  # noqa: F401
from tests.core.workspace.bench import SECRETS, changed, sh

RECIPE = 'setup = "echo file > made"\nbuild = "echo file"\n[env]\nA = "file"\nB = "file"\n'
BUILT = [{"name": "unit", "run": "grep -qx 'FREE_FROM = 100' out/rates.py"}]
COPY = "mkdir -p out && cp shop/rates.py out"
HARMLESS, BREAKING = "echo '# note' >> shop/rates.py", "sed -i s/100/80/ shop/rates.py"


async def plan_of(bench, draft=None, **project):
    async def accepted(_):
        return draft

    bench.configure(**project)
    workspaces = Workspaces(bench.settings, SECRETS, bench.sandbox, accepted=accepted)
    return await workspaces.environments("shop").planner.trusted()


async def test_the_config_wins_over_the_file_and_that_over_a_draft_and_that_over_inference(unconfined):
    draft = Draft(setup="draft", env={"B": "draft", "C": "draft"})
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


@pytest.mark.parametrize("recipe", [{"build": COPY}, {"setup": COPY}], ids=["build", "a setup that builds"])
async def test_checks_never_load_what_was_built_from_the_base(lab, recipe):  # noqa: F811
    reports = [await lab.check({}, command, checks=BUILT, **recipe) for command in (HARMLESS, BREAKING)]
    assert [report.verdict for report in reports] == [Verdict.PASSED, Verdict.FAILED]


async def test_a_change_that_breaks_the_build_fails(lab):  # noqa: F811
    report = await lab.check({}, "git mv shop/rates.py shop/prices.py", checks=BUILT, build=COPY)
    assert report.verdict is Verdict.FAILED and "build" in report.checks[0].reason


async def test_the_first_command_finds_the_build_which_is_no_change(bench):
    bench.configure(build=f"{COPY}; echo built >> README.md")
    async with bench.open() as workspace:
        assert await sh(workspace, "cat out/rates.py") == "FREE_FROM = 100\n"
        assert await changed(workspace, bench.head) == {}
