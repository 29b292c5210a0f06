"""Projects with dependencies, of which the config names only the repository."""

import json
import subprocess

import pytest
import pytest_asyncio

from tests.core.workspace.servers import serving
from tests.e2e.world import open_world
from tests.standins.model import call
from tests.standins.packages import Packages
from tests.support import commit_files, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

PYTHON = {
    "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
    '[project]\nname = "shop"\nversion = "1.0"\ndependencies = ["tax"]\n',
    "src/shop/__init__.py": "from tax import RATE\nPRICE = 100 + RATE\n",
    "tests/__init__.py": "",
    "tests/test_shop.py": "import unittest, shop\n\nclass Price(unittest.TestCase):\n"
    "    def test_price(self):\n        self.assertEqual(shop.PRICE, 119)\n",
}
APP = {"requirements.txt": "./lib\n"} | {
    path if "tests/" in path else f"lib/{path}": text for path, text in PYTHON.items()
}
MANIFEST = {
    "name": "web",
    "version": "1.0.0",
    "scripts": {"test": "node --test"},
    "dependencies": {"tax": "1"},
}
NODE = {
    "package.json": json.dumps(MANIFEST, indent=2),
    "price.js": "module.exports = 100 + require('tax');\n",
    "price.test.js": "require('node:test')('price', () => "
    "require('node:assert').equal(require('./price'), 119));\n",
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inferred")
    with serving("127.0.0.2", Packages) as registry:
        variables = {"PIP_INDEX_URL": f"http://{registry.host}/simple", "PIP_TRUSTED_HOST": registry.host}
        variables["npm_config_registry"] = f"http://{registry.host}/npm/"
        commit_files(folder / "web", NODE)
        lock = ["npm", "install", "--package-lock-only", "--no-audit", "--no-update-notifier"]
        lock += ["--registry", variables["npm_config_registry"], "--cache", folder / "cache"]
        subprocess.run(lock, cwd=folder / "web", check=True)
        projects = {name: {"repo": str(folder / name)} for name in ("web", "shop", "pinned", "app")}
        projects["pinned"]["setup"] = "python3 -m venv .venv && .venv/bin/pip install -q -e ."
        for name, files in {"web": {}, "shop": PYTHON, "pinned": PYTHON, "app": APP}.items():
            commit_files(folder / name, files)
        async with open_world(folder, projects=projects, variables=variables) as world:
            world.folder = folder
            await until(lambda: all(installs(world, name) for name in projects), "installs made ahead", 180)
            yield world


def installs(world, project):
    return len(list(world.service.data.glob(f"environments/{project}/*/environment.json")))


def bash(command):
    return call("bash", command=command)


async def verdict(world, message, root=None):
    await until(lambda: message.reactions & {"white_check_mark", "warning", "x"}, "the run's end", 120)
    return world.events(root or message, "run_ended")[-1]["verdict"]


async def test_one_install_serves_three_edits_in_each_of_two_threads_across_a_restart(world):
    before, where = (
        installs(world, "shop"),
        bash("python -c 'import sys, shop; print(sys.prefix, shop.PRICE)'"),
    )
    for last, expected in (("# three", "passed"), ("PRICE = 0", "failed")):
        root = await world.ask(
            where, bash("echo '# one' >> src/shop/__init__.py"), "Done.", options="project=shop"
        )
        verdicts = [await verdict(world, root)]
        for line in ("# two", last):
            reply = await world.reply(root, bash(f"echo '{line}' >> src/shop/__init__.py"), *["Done."] * 4)
            verdicts.append(await verdict(world, reply, root))
        assert verdicts == ["passed", "passed", expected]
        assert world.results(root)[0] == "/sandbox/checkout/.venv 119\n[Exit code 0.]"
        assert "unittest" in str(world.requests(root)[0].system)
        await world.crash()
    assert installs(world, "shop") == before


@pytest.mark.parametrize("project", ["shop", "pinned"])
async def test_a_new_version_number_needs_no_card_and_no_install(world, project):
    before, bump = installs(world, project), call("edit", path="pyproject.toml", old='"1.0"', new='"1.1"')
    root = await world.ask(bump, bash("echo ran"), "Done.", options=f"project={project}")
    assert (await verdict(world, root), installs(world, project)) == ("passed", before)
    assert world.results(root)[1] == "ran\n[Exit code 0.]"


@pytest.mark.parametrize("project", ["shop", "pinned"])
async def test_a_new_entry_point_needs_no_card_and_reaches_the_tests(world, project):
    test = "    def test_command(self):\n        __import__('subprocess').run(['price'], check=True)\n"
    steps = (
        bash("printf '[project.scripts]\\nprice = \"shop:main\"\\n' >> pyproject.toml"),
        bash(
            f"echo 'def main(): print(PRICE)' >> src/shop/__init__.py; "
            f'printf %s "{test}" >> tests/test_shop.py'
        ),
        *(call("setup"), bash("price"), "Done."),
    )
    before, root = installs(world, project), await world.ask(*steps, options=f"project={project}")
    assert (await verdict(world, root), installs(world, project)) == ("passed", before + 1)
    assert "`setup`" in world.results(root)[0] and world.results(root)[-1] == "119\n[Exit code 0.]"

    reply = await world.reply(root, bash("sed -i s/shop:main/shop:gone/ pyproject.toml"), *["Done."] * 4)
    assert (await verdict(world, reply, root), world.events(root, "wait_opened")) == ("failed", [])


async def test_a_package_from_a_folder_of_the_repository_is_tested_as_the_thread_has_it(world):
    root = await world.ask(
        bash("echo 'PRICE = 0' >> lib/src/shop/__init__.py"), *["Done."] * 4, options="project=app"
    )
    assert await verdict(world, root) == "failed"


async def test_a_new_dependency_is_one_card_that_names_it_and_one_install(world):
    before, add = (
        installs(world, "web"),
        call("edit", path="package.json", old='"tax"', new='"extra": "1", "tax"'),
    )
    use = call("edit", path="price.js", old="require('tax')", new="require('extra')")
    root = await world.ask(
        add, use, bash("tax"), call("setup"), bash("extra"), "Added.", options="project=web"
    )
    card = await world.slack.wait_for(root, "Install extra", button="Approve", timeout=120)
    assert "Add extra: 1 (package.json)" in card.content and "sha512" not in card.content
    await world.slack.click(card, "Approve")
    assert await verdict(world, root) == "passed"
    hinted, _, used = world.results(root)[2:]
    assert hinted.startswith("tax works") and "`setup`" in hinted and used == "extra works\n[Exit code 0.]"
    changes = [each["path"] for each in world.events(root, "run_ended")[0]["changes"]]
    assert changes == ["package-lock.json", "package.json", "price.js"]

    reply = await world.reply(root, bash("echo // later >> price.js"), "Done.")
    assert await verdict(world, reply, root) == "passed"
    assert (len(world.events(root, "wait_opened")), installs(world, "web")) == (1, before + 1)
    await world.finished(other := await world.ask(bash("ls node_modules"), "Seen.", options="project=web"))
    assert world.results(other) == ["tax\n[Exit code 0.]"]


async def test_an_agent_that_forgets_to_install_is_told_before_the_verdict(world):
    add = call("edit", path="pyproject.toml", old='"tax"', new='"tax", "extra"')
    root = await world.ask(add, "Added.", call("setup"), "Installed.", options="project=shop")
    await world.slack.click(
        await world.slack.wait_for(root, "Install extra", button="Approve", timeout=120), "Approve"
    )
    assert await verdict(world, root) == "passed"


async def test_a_lock_file_that_disagrees_is_one_line_and_editing_still_works(world):
    commit_files(
        world.folder / "web", {"package.json": json.dumps(MANIFEST | {"dependencies": {"extra": "1"}})}
    )
    root = await world.ask(bash("echo // more >> price.js"), "Done.", options="project=web")
    assert await verdict(world, root) == "unverified"
    [told] = [each["text"] for each in world.events(root, "noticed") if not each["passing"]]
    assert "package-lock.json" in told and "\n" not in told
    assert [each["path"] for each in world.events(root, "run_ended")[0]["changes"]] == ["price.js"]
