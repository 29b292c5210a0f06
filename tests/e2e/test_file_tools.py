"""The file tools keep every byte that they didn't mean to change."""

from codecs import BOM_UTF8

import pytest
import pytest_asyncio

from tests.e2e.world import open_world
from tests.standins.model import call
from tests.support import commit_files

pytestmark = pytest.mark.asyncio(loop_scope="module")

LINES = [f"line {number}\n" for number in range(1, 2501)]
FILES = {
    "menu.txt": "café\n".encode("cp1252"),
    "App.cs": BOM_UTF8 + b"one\r\ntwo\r\n",
    "long.txt": "".join(LINES).encode(),
    "main.go": b"func main() {\n\trun()\n}\n",
    "dist/app.js": b"const needle = 1\n",
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    projects = {"shop": {"channels": ["CGENERAL"]}, "careful": {"mode": "ask"}}
    async with open_world(tmp_path_factory.mktemp("files"), projects=projects, started=False) as world:
        commit_files(world.repository, FILES)
        commit_files(world.repository, {".gitignore": "dist/\n"})
        await world.start()
        yield world


async def play(world, *calls):
    root = await world.ask(*calls, "Done.")
    await world.finished(root)
    return world.checkout(root), world.results(root)


async def test_a_cp1252_file_is_changed_exactly_or_not_at_all(world):
    checkout, results = await play(
        world,
        call("edit", path="menu.txt", old="caf", new="thé, caf"),
        call("read", path="menu.txt"),
        call("write", path="menu.txt", content="caf\ufffd\n"),
        call("read", path="menu.txt", encoding="cp1252"),
        call("write", path="menu.txt", content="café\nthé\n"),
    )
    assert all("is not UTF-8" in each and "`encoding`" in each for each in results[:3])
    assert results[3] == "1\tcafé"
    assert (checkout / "menu.txt").read_bytes() == "café\nthé\n".encode("cp1252")


async def test_the_card_for_a_cp1252_file_shows_its_text(world):
    edit = call("edit", path="menu.txt", old="café", new="crème", encoding="cp1252")
    root = await world.ask(edit, "Done.", options="project=careful")
    card = await world.card(root)
    assert "-café\n+crème" in card.content
    await world.slack.click(card, "Approve")
    await world.finished(root)
    assert (world.checkout(root) / "menu.txt").read_bytes() == "crème\n".encode("cp1252")


async def test_crlf_and_a_bom_outlive_a_rewrite(world):
    checkout, _ = await play(
        world, call("read", path="App.cs"), call("write", path="App.cs", content="one\ntwo\nthree")
    )
    assert (checkout / "App.cs").read_bytes() == FILES["App.cs"] + b"three\r\n"


async def test_a_file_that_was_read_in_part_is_not_cut_short(world):
    write = {"path": "long.txt", "content": "".join(LINES[:2000])}
    checkout, results = await play(world, call("read", path="long.txt"), call("write", **write))
    assert "never shown of long.txt: lines 2001-2500" in results[1]
    assert (checkout / "long.txt").read_bytes() == FILES["long.txt"]


async def test_an_edit_in_spaces_lands_in_tabs(world):
    checkout, _ = await play(
        world, call("edit", path="main.go", old="    run()", new="    if ok {\n        run()\n    }")
    )
    assert (checkout / "main.go").read_text() == "func main() {\n\tif ok {\n\t\trun()\n\t}\n}\n"


async def test_a_tracked_file_that_matches_gitignore_is_found(world):
    _, results = await play(world, call("search", pattern="needle"), call("glob", pattern="*.js"))
    assert results == ["dist/app.js:1:const needle = 1", "dist/app.js"]


async def test_a_scratch_script_runs_and_stays_out_of_the_change(world):
    root = await world.ask(
        call("write", path="/tmp/try.sh", content="echo it ran\n"),
        call("bash", command="sh /tmp/try.sh; cd dist"),
        call("read", path="dist/app.js"),
        "Done.",
    )
    await world.finished(root, "white_check_mark")
    assert world.results(root)[1].startswith("it ran")
    assert world.results(root)[2].startswith("1\tconst needle = 1\n[Paths start at the top")
    assert world.events(root, "run_ended")[0]["changes"] == []
