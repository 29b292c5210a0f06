"""Small files that stand for very much, and names that aren't text. A lost bound shows as a hang."""

import json

import pytest

from core.environment.inference import infer
from core.environment.managers.javascript.package import MOST_FOLLOWED_SCRIPTS, Package
from core.environment.managers.javascript.workspaces import member_patterns
from core.environment.managers.manifest_parsing import parse_yaml
from core.environment.managers.python.documents import sections
from core.environment.managers.python.manifests import groups_of, setup_py_options
from tests.core.environment.test_python_inference import PYTEST, UNITTEST, Pythons, found, source

LATIN = b"caf\xe9".decode(errors="surrogateescape")


@pytest.mark.parametrize(
    "growing",
    ["a = {'a': a, 'b': a}\n" * 18, "a = {'': a}\n" * 3000, "b = b + b\n" * 18 + "a = {'a': b, 'b': b}\n"],
    ids=["doubling", "nesting", "adding"],
)
def test_a_name_in_setup_py_cannot_grow_without_end(growing):
    text = f"a = {{}}\nb = ['{'x' * 500}']\n{growing}setup(name='shop', extras_require=a)"
    options = setup_py_options(text)

    assert options["name"] == "shop" and len(str(options)) < 200_000


def test_groups_that_all_include_each_other_keep_their_own_lines():
    groups = {f"g{n}": [f"p{n}", {"include-group": f"g{(n + 1) % 500}"}] for n in range(500)}
    read = groups_of({"dependency-groups": groups})

    assert len(read["g0"]) == 500 and read["g499"][0] == "p499"
    assert sum(map(len, read.values())) < 10_000


def test_defaults_are_not_copied_into_every_section():
    assert sections("[DEFAULT]\na = 1\n[tox]\nb = 2\n  3")["tox"] == {"b": "2\n3"}


async def test_long_gaps_are_passed_over():
    gaps = {"pytest.ini": "[pytest]" + "\n" * 500_000, "tox.ini": f"[tox]\na{' ' * 500_000}b = 1"}

    assert [check.name for check in (await found(PYTEST | gaps)).checks] == ["pytest"]


def test_aliases_count_as_what_they_stand_for():
    assert parse_yaml("a: &v '1.0'\nb: *v") == {"a": "1.0", "b": "1.0"}
    with pytest.raises(ValueError, match="too large"):
        parse_yaml(f"a: &v {'x' * 5000}\nb: [{'*v ,' * 100}]")


async def test_a_pattern_with_many_stars_is_left_out():
    package = Package(".", {"workspaces": ["*a*a*a*a*a*a*b", "apps/*/*", "!**/*-e2e/**"]})

    assert await member_patterns(source({}), package) == [
        "/apps/*/*/package.json",
        "!/**/*-e2e/**/package.json",
    ]


def test_only_so_many_scripts_are_followed():
    scripts = {"test": "run-s 'unit:*'"} | {f"unit:{n}": "jest" for n in range(1000)}

    assert 100 < len(Package(".", {"scripts": scripts}).commands("test")) <= MOST_FOLLOWED_SCRIPTS


@pytest.mark.parametrize(
    "files",
    [
        PYTEST | {"conftest.py": "", f"{LATIN}_examples/test_b.py": ""},
        {f"{LATIN}/test_a.py": UNITTEST["tests/test_a.py"]},
        {"pyproject.toml": "[tool.uv.workspace]\nmembers = ['*']", "uv.lock": ""}
        | {f"{LATIN}/pyproject.toml": "[project]\nname = 'a'", f"{LATIN}/test_a.py": ""},
    ],
)
async def test_a_folder_whose_name_is_not_utf_8_stays_out_of_commands(files):
    inference = await infer(source(files), Pythons("3.11.7"))

    assert inference.checks
    assert "caf" not in json.dumps([inference.setup, *(each.run + each.cwd for each in inference.checks)])
