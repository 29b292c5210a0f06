from core.git.spare_checkout import FEWEST_FILES
from tests.core.workspace.bench import changed, sh
from tests.support import until

MANY = {f"data/{number}.txt": f"{number}\n" for number in range(FEWEST_FILES)}


async def test_a_checkout_from_the_spare_is_exactly_its_own_commit(bench):
    async def spare():
        await until(lambda: list(bench.data.glob(f"spares/shop/{bench.head}")))
        return (bench.data / "spares/shop" / bench.head / "data/7.txt").stat().st_ino

    async def look(session):
        async with bench.open(session) as workspace:
            assert await changed(workspace, bench.head) == {}
            assert await sh(workspace, "git status --short; git rev-parse HEAD") == f"{bench.head}\n"
            await sh(workspace, "echo private > left-behind.txt")
        return bench.folder(session) / "checkout/data/7.txt"

    bench.head = bench.commit(MANY)
    await look("first")
    ahead = await spare()
    assert (await look("same")).stat().st_ino == ahead

    ahead = await spare()
    (bench.repo / "data/8.txt").unlink()
    bench.head = bench.commit({"data/9.txt": "nine\n"})
    assert (await look("later")).stat().st_ino == ahead

    await spare()
    bench.head = bench.commit({".gitattributes": "data/*.txt text eol=crlf\n"})
    assert (await look("converted")).read_bytes() == b"7\r\n"
    await bench.workspaces.close()


async def test_where_blocks_can_be_shared_later_checkouts_are_clones_of_one_template(bench, monkeypatch):
    # Few test machines have such a disk.
    monkeypatch.setattr("core.git.spare_checkout.CLONE", ("cp", "-a"))
    bench.head = bench.commit(MANY)
    async with bench.open("first") as workspace:
        await sh(workspace, "echo private > data/7.txt")
    await until(lambda: list(bench.data.glob(f"spares/shop/{bench.head}")))
    written = (bench.data / "spares/shop+template" / bench.head / "data/7.txt").stat().st_mtime_ns

    bench.head = bench.commit({"data/9.txt": "nine\n"})
    async with bench.open("two") as two, bench.open("three") as three:
        for name, workspace in {"two": two, "three": three}.items():
            assert (
                await sh(workspace, "git status --short; cat data/[79].txt; echo x > data/8.txt")
                == "7\nnine\n"
            )
            assert (bench.folder(name) / "checkout/data/7.txt").stat().st_mtime_ns == written
    await bench.workspaces.close()
