import pytest

from core.tools.search import LONGEST_LINE, MOST_MATCHES
from core.tools.tool import ToolError
from tests.core.workspace.bench import SECRET, put
from tests.support import git


@pytest.fixture(autouse=True)
def files(bench, agent):
    git(bench.checkout, "init", "shop/nested")
    put(bench.checkout, {"shop/nested/é.py": "free = 1\n", "build/out.py": "free = 2\n", "app.ts": b"free\0"})


async def test_search_covers_new_and_nested_files_but_not_ignored_or_binary_ones(agent):
    found = await agent.text("search", pattern=r"(?i)^free\w*")
    assert found == "shop/nested/é.py:1:free = 1\nshop/rates.py:1:FREE_FROM = 100"
    assert await agent.text("search", pattern="free", path="build") == "build/out.py:1:free = 2"
    assert await agent.text("search", pattern="=", path="shop/rates.py") == "shop/rates.py:1:FREE_FROM = 100"


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("*.py", None, "shop/nested/é.py\nshop/rates.py"),
        ("**/*.{ts,md}", None, "README.md\napp.ts"),
        ("./*.py", "shop", "shop/rates.py"),
        ("nested/**", "shop", "shop/nested/é.py"),
        ("*", "shop/nested", "shop/nested/é.py"),
        ("*", "build", "build/out.py"),
    ],
)
async def test_glob_lists_paths_from_the_checkouts_root(agent, pattern, path, expected):
    assert await agent.text("glob", pattern=pattern, path=path) == expected


async def test_paths_that_a_rule_protects_are_left_out(agent):
    agent.forbidden = ("shop/nested/é.py",)
    assert await agent.text("search", pattern="(?i)free") == "shop/rates.py:1:FREE_FROM = 100"
    assert await agent.text("glob", pattern="*.py") == "shop/rates.py"


async def test_results_are_bounded_and_redacted_first(bench, agent):
    put(bench.checkout, {"many": "hit\n" * 1000, "wide": "x" * (LONGEST_LINE - 10) + SECRET + "y" * 5})
    lines = (await agent.text("search", pattern="hit")).splitlines()
    assert lines[MOST_MATCHES:] == ["[200 of 1,000 shown. Narrow the pattern or the path.]"]
    assert (await agent.text("search", pattern="xxx")).endswith("x[redacted]… [5 more characters]")


async def test_a_pattern_is_only_ever_a_pattern(agent):
    assert (await agent.text("search", pattern="--open-files-in-pager")).startswith("No matches.")
    assert (await agent.text("glob", pattern="$(echo README.md)")).startswith("No files match.")
    for tool, pattern in [("search", "(a"), ("search", "a\0"), ("glob", "../*"), ("glob", "{a,b}" * 40)]:
        with pytest.raises(ToolError, match="attern"):
            await agent.call(tool, pattern=pattern)
