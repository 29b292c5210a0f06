"""The installed package serves the main job with no checkout in sight."""

import ast
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from tests.e2e.world import open_world
from tests.standins.model import call
from tests.support import commit_files, git

ROOT = Path(__file__).parents[2]
PACKAGES = ("bot", "core", "storage")
# pydantic pins its core exactly, so naming it again could only conflict.
BROUGHT_BY = {
    "pydantic-core": "pydantic",
    "anthropic": "pydantic-ai-slim",
    "openai": "pydantic-ai-slim",
    "botocore": "boto3",
}
FOR_TYPE_CHECKING = {"mypy_boto3_s3"}


def run(*command, cwd):
    process = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree's files, committed or not."""
    folder = tmp_path_factory.mktemp("source")
    names = git(ROOT, "ls-files", "--cached", "--others", "--exclude-standard", "-z").split("\0")
    commit_files(folder, {name: (ROOT / name).read_bytes() for name in names if (ROOT / name).is_file()})
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """Built by way of the source distribution, as a release is."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source, cwd=folder)
    return next(folder.glob("*.whl"))


def install(requirement, folder):
    """Into a new environment that borrows this one's libraries, but not its link to the checkout."""
    venv.create(folder, symlinks=True)
    libraries = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (libraries / "borrowed.pth").write_text(
        f"{sysconfig.get_path('purelib')}\n{sysconfig.get_path('platlib')}\n"
    )
    python = folder / "bin/python"
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check")
    run(
        python,
        "-I",
        "-m",
        "pip",
        "--isolated",
        "install",
        "--ignore-installed",
        *offline,
        requirement,
        cwd=folder,
    )
    places = run(
        python, "-I", "-c", f"for name in {PACKAGES}: print(__import__(name).__path__[0])", cwd=folder
    )
    assert places.splitlines() == [str(libraries / name) for name in PACKAGES]
    return folder / "bin/threadsmith"


@pytest.mark.parametrize("origin", ["wheel", "git"])
async def test_an_installation_serves_the_main_job(origin, wheel, source, tmp_path):
    program = install(wheel if origin == "wheel" else f"git+{source.as_uri()}", tmp_path / "venv")
    async with open_world(tmp_path, projects={"shop": {"mode": "edit"}}, started=False) as world:
        world.service.command = [str(program)]
        await world.start()
        edit = call("edit", path="rates.py", old="100", new="80")
        root = await world.ask(edit, call("bash", command="cat rates.py"), "It is free from 80.")
        await world.slack.click(await world.card(root, "cat rates.py"), "Approve")
        answer = await world.slack.wait_for(root, "It is free from 80.")

        assert "rates.py +1 −1" in answer.content
        assert world.results(root)[-1] == "FREE_FROM = 80\n[Exit code 0.]"


def test_the_wheel_holds_the_three_packages_whole_and_nothing_else(wheel, source):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}

    assert shipped == set(git(source, "ls-files", *PACKAGES).splitlines())


def imported_modules():
    for file in (file for package in PACKAGES for file in (ROOT / package).rglob("*.py")):
        # A skill's scripts run in the sandbox, on the standard library and each other.
        if "built-in" in file.parts:
            continue
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def canonical(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0].lower())


def test_every_library_that_the_source_imports_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    modules = {name.partition(".")[0] for name in imported_modules()} - {
        *sys.stdlib_module_names,
        *PACKAGES,
        *FOR_TYPE_CHECKING,
    }
    providers = packages_distributions()
    used = {canonical(providers[module][0]) for module in modules}

    declared = [*project["dependencies"], *project["optional-dependencies"]["browser"]]
    assert {BROUGHT_BY.get(name, name) for name in used} - set(map(canonical, declared)) == set()


def test_every_declared_dependency_is_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    declared = [*project["dependencies"], *project["optional-dependencies"]["dev"]]

    assert [pin for pin in pins if not re.fullmatch(r"[\w.-]+==[\w.]+( ; .*)?", pin)] == []
    assert set(map(canonical, declared)) - set(map(canonical, pins)) == set()
