"""A backup's rows on both databases, and what a restore refuses."""

import json
import random
import zipfile
from contextlib import AsyncExitStack

import pytest
import sqlalchemy as sa

from bot.config import validate
from core.backup.archive import BackupError, checked
from core.backup.creating import take
from core.backup.restoring import restore, rewind
from core.backup.rights import SCHEDULES
from storage.automation.tables import hook_receipts, schedules
from storage.cluster import deposits
from storage.cluster.jobs import Jobs
from storage.database import Database
from storage.derived.tables import DERIVED
from storage.files.folder import FolderBlobs
from storage.forges import claims, polls, pulls
from storage.projects.tables import baselines, mcp_pins, notes
from storage.schema import whole_schema
from storage.upkeep import dumps
from storage.work import runs, sessions, tables
from tests.postgres import running_postgres

ACTOR = {"id": "U1", "name": "Ada", "standing": "member"}


class Site:
    def __init__(self, folder, url):
        self.data = folder
        self.settings = validate({"server": {"data_dir": str(folder)}}, folder, "test")
        folder.mkdir()
        self.database = Database(url or self.settings.database_url)
        self.blobs = FolderBlobs(folder / "blobs")

    async def back_up(self, path):
        with path.open("wb") as file:
            return await take(self.settings, self.database, self.blobs, file)

    async def restore(self, path, adjust=lambda _: None):
        with checked(path) as archive:
            return await restore(archive, self.settings, self.database, self.blobs, adjust)

    async def rows(self):
        def read(tx):
            return {
                table: sorted(map(json.dumps, rows))
                for table, rows in dumps.dump(tx)
                if table != dumps.COUNTERS
            }

        return await self.database.read(read)


def stock(tx):
    times = {"created_at": tx.now, "active_at": tx.now, "project": "shop", "owner": "U1"}
    for session_id, parent_id in (("z", None), ("a", "z")):
        tx.execute(tables.sessions.insert().values(id=session_id, parent_id=parent_id, title="é\n“", **times))
        runs.create(tx, sessions.get(tx, session_id), [ACTOR], heard_seq=0)
    # PostgreSQL now finds the parent's row after the child's.
    sessions.update(tx, "z", epoch=1)
    add_note(tx)
    tx.execute(
        baselines.insert().values(
            project="shop",
            check_name="shop",
            name="shop",
            version=1,
            sha256="shop",
            png=bytes(range(256)),
            approved_by="shop",
            created_at=tx.now,
        )
    )
    tx.execute(mcp_pins.insert().values(tool="docs_lookup", definition="{}", pinned_at=1))
    receipt = {"hook": "alerts", "key": "a", "outcome": "started", "position": 1}
    tx.execute(hook_receipts.insert().values(received_at=1, expires_at=2, **receipt))
    pulls.add(tx, "shop", 1, "z", "https://forge.example/acme/shop/pulls/1")
    claims.claim(tx, "shop", "talk:1")
    polls.make_due(tx, "shop")
    timing = {"cron": "0 9 * * *", "timezone": "UTC"}
    definition = {"project": "shop", "prompt": "Look.", "owner": ACTOR, "channel": None, "timing": timing}
    schedule = {"project": "shop", "channel": "C1", "owner": "U1", "created_at": 1, "due_at": 2}
    tx.execute(schedules.insert().values(definition=definition, **schedule))
    deposits.swap(tx, [saved := deposits.begin(tx, "z", deposits.DepositKind.SNAPSHOTS, "tree", "")])
    return saved.id


def add_note(tx):
    note = notes.insert().values(author="U1", author_name="Ada", text="Hm.", created_at=tx.now)
    return tx.execute(note.returning(notes.c.id)).scalar_one()


@pytest.fixture
async def sites(request, tmp_path):
    """One with a backup in smith.zip, and an empty one."""
    async with AsyncExitStack() as stack:
        urls = [None, None]
        if getattr(request, "param", None) == "postgres":
            postgres = await stack.enter_async_context(running_postgres())
            urls = [postgres.url(postgres.new_database()) for _ in urls]
        old, new = Site(tmp_path / "old", urls[0]), Site(tmp_path / "new", urls[1])
        for site in (old, new):
            stack.push_async_callback(site.database.close)
        await old.database.migrate()
        key = await old.database.write(stock)
        for name in (f"blobs/{key}", "mirrors/shop.git/HEAD", "spares/shop/file"):
            (old.data / name).parent.mkdir(parents=True)
            (old.data / name).write_text("saved")
        assert (await old.back_up(tmp_path / "smith.zip")).gaps == []
        yield old, new


@pytest.mark.parametrize("sites", ["sqlite", "postgres"], indirect=True)
async def test_rows_and_saved_work_come_back_the_same_and_only_once(sites, tmp_path):
    old, new = sites
    with pytest.raises(ZeroDivisionError):
        await new.restore(tmp_path / "smith.zip", lambda _: 1 / 0)
    await new.restore(tmp_path / "smith.zip")

    assert await new.rows() == await old.rows()
    assert [path.read_text() for path in new.data.glob("blobs/*")] == ["saved"]
    assert set(whole_schema().tables) - set(await new.rows()) - {each.name for each in DERIVED} == {
        "nodes",
        "leases",
        "commit_receipts",
    }
    assert not (new.data / "spares").exists()
    assert await new.database.write(add_note) == 2 + dumps.SKIPPED_NUMBERS
    unstopped = tables.runs.select().where(tables.runs.c.stopped_by.is_(None))
    assert len(await new.database.read(lambda tx: tx.execute(unstopped).all())) == 2
    with pytest.raises(BackupError, match="in use already"):
        await new.restore(tmp_path / "smith.zip")

    with checked(tmp_path / "smith.zip") as archive:
        rewound = await new.database.write(
            lambda tx: rewind(tx, new.settings, Jobs(new.database), archive.manifest)
        )
    rows = await new.rows()
    assert (rewound.waiting_runs, [each.kind for each in rewound.ended_rights]) == (0, [SCHEDULES])
    assert [json.loads(run)["ended_at"] is None for run in rows["runs"]] == [False, False]
    assert [json.loads(firing)["outcome"] for firing in rows["firings"]] == ["missed"]


@pytest.mark.parametrize("sites", ["sqlite", "postgres"], indirect=True)
async def test_numbers_skip_past_rows_that_were_deleted_too(sites, tmp_path):
    old, new = sites
    await old.database.write(lambda tx: tx.execute(notes.delete()))
    await old.back_up(tmp_path / "next.zip")
    await new.restore(tmp_path / "next.zip")

    assert await new.database.write(add_note) == 2 + dumps.SKIPPED_NUMBERS


async def test_a_damaged_file_is_refused_or_yields_the_same(sites, tmp_path):
    def contents(path):
        with checked(path) as archive:
            return {name: archive.zip.read(name) for name in archive.zip.namelist()}

    whole, expected = (tmp_path / "smith.zip").read_bytes(), contents(tmp_path / "smith.zip")
    chance, damaged, refusals = random.Random(9), tmp_path / "damaged.zip", 0
    for place in chance.sample(range(len(whole)), 150):
        rest = chance.choice([b"", bytes([whole[place] ^ 1 << chance.randrange(8)]) + whole[place + 1 :]])
        damaged.write_bytes(whole[:place] + rest)
        try:
            assert contents(damaged) == expected
        except BackupError:
            refusals += 1

    assert refusals > 75


@pytest.mark.parametrize(
    ("changes", "extra", "problem"),
    [
        ({"revision": "9999"}, None, "A newer Threadsmith wrote"),
        ({}, "sessions/../stray", "has no place in it"),
        ({"members": 1}, None, "files were added or removed"),
    ],
)
async def test_what_does_not_fit_is_refused_before_anything_is_written(
    sites, tmp_path, changes, extra, problem
):
    with (
        zipfile.ZipFile(tmp_path / "smith.zip") as source,
        zipfile.ZipFile(tmp_path / "other.zip", "w") as other,
    ):
        members = {name: source.read(name) for name in source.namelist()} | ({extra: b""} if extra else {})
        manifest = json.loads(members["manifest.json"]) | {"members": len(members) - 1} | changes
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            other.writestr(name, content)

    with pytest.raises(BackupError, match=problem):
        await sites[1].restore(tmp_path / "other.zip")
    assert not (sites[1].data / "mirrors").exists()


async def test_saved_work_that_is_gone_is_named(sites, tmp_path):
    (blob,) = sites[0].data.glob("blobs/*")
    blob.unlink()

    assert (await sites[0].back_up(tmp_path / "next.zip")).gaps == [
        f"{blob.name} is missing from {blob.parent}"
    ]


def test_every_column_has_a_type_that_a_dump_can_hold():
    plain = sa.Text | sa.Integer | sa.Double | sa.Boolean | sa.JSON | sa.LargeBinary
    columns = [column for table in whole_schema().sorted_tables for column in table.columns]

    assert [str(column) for column in columns if not isinstance(column.type, plain)] == []
