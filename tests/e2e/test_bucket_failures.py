"""Outages and crashes in the middle of an upload to a real bucket."""

import asyncio

import pytest
import pytest_asyncio

from tests.e2e.publishing import fetch, links, open_shelf
from tests.e2e.world import holding
from tests.minio import BUCKET, KEYS, running_minio
from tests.standins.model import call
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

LARGE = "head -c 20000000 /dev/urandom > large.tmp", "large.tmp"
MID_UPLOAD = 12_000_000


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shelf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bucket")
    async with running_minio(folder / "minio") as minio, open_shelf(folder, minio, public=True) as shelf:
        yield shelf


async def stalled_upload(shelf):
    root, approval = await shelf.offer(*LARGE)
    shelf.minio.allowance, shelf.minio.stalls = MID_UPLOAD, True
    await shelf.world.slack.click(approval, "Approve")
    await until(lambda: shelf.minio.allowance < 0, "the upload to stall")
    (key,) = shelf.minio.unfinished()
    return root, key.removeprefix("threadsmith/")


async def test_an_outage_mid_publish_is_explained_and_leaves_nothing_behind(shelf):
    world, before = shelf.world, shelf.objects()
    root = await world.ask(call("bash", command=LARGE[0]), "Made.")
    await world.finished(root)
    await world.slack.say("!publish large.tmp", thread=root)
    shelf.minio.allowance = MID_UPLOAD
    await world.slack.click(await world.card(root), "Approve")

    await world.slack.wait_for(root, f"Nothing was published. The bucket {BUCKET} can't be reached.")
    assert len(shelf.minio.unfinished()) == 1
    shelf.minio.recover()
    await shelf.sweep()
    assert (shelf.objects(), world.query("select id from artifacts")) == (before, [])


async def test_an_outage_costs_neither_the_answer_nor_the_snapshot_and_links_say_to_wait(shelf):
    world = shelf.world
    root, card = await shelf.publish("echo 1 > a.txt", "a.txt")
    shelf.minio.allowance = 0
    await world.reply(root, call("bash", command="echo 2 | tee b.txt $OUTPUT_DIR/b.csv"), "Both made.")

    assert "b.txt" in (await world.slack.wait_for(root, "Both made.")).content
    assert world.count(root, "I couldn't attach the output files") == 1
    assert (await fetch(links(card)[0])).status == 503
    shelf.minio.recover()
    await shelf.sweep()


async def test_after_a_crash_mid_upload_it_is_published_once_and_the_parts_are_removed(shelf):
    world = shelf.world
    root, _ = await stalled_upload(shelf)
    await world.service.kill()
    shelf.minio.recover()
    await world.start()
    await world.finished(root)

    card = await world.slack.wait_for(root, button="Revoke")
    assert (await fetch(links(card)[0])).body == (world.checkout(root) / "large.tmp").read_bytes()
    assert len(world.events(root, "artifact_changed")) == 1
    await until(lambda: not shelf.minio.unfinished(), "the first attempt's parts to go")


async def test_stop_mid_upload_leaves_nothing_behind(shelf):
    root, artifact = await stalled_upload(shelf)
    shelf.minio.allowance = float("inf")
    await shelf.world.slack.say("!stop", thread=root)

    await shelf.world.slack.wait_for(root, "Stopped by Alice")
    await until(lambda: artifact not in shelf.objects(), "the parts to go")


async def test_a_presigned_url_stops_working_when_it_says(shelf):
    root, _ = await shelf.publish("echo 1 > a.txt", "a.txt")
    async with shelf.beside() as artifacts:
        lasting, _ = await asyncio.to_thread(
            artifacts.links.sign, shelf.published(root), 600, "text/plain", "inline"
        )
        brief, _ = artifacts.links.sign(shelf.published(root), 1, "text/plain", "inline")

    async def has_expired():
        return b"expired" in (await fetch(brief)).body

    await until(has_expired)
    assert (await fetch(lasting)).body == b"1\n"


async def test_a_preview_that_slack_cannot_fetch_does_not_cost_the_link(shelf):
    slack = shelf.world.slack
    slack.fail("chat.postMessage", "invalid_blocks", when=holding("image_url"))
    root, _ = await shelf.publish("echo png > chart.png", "chart.png")

    link = (await slack.wait_for(root, "It expires")).content.splitlines()[1]
    assert (await fetch(link)).body == b"png\n"


async def test_doctor_tries_the_bucket_and_shows_no_key(shelf):
    service, before = shelf.world.service, shelf.objects()
    _, healthy, _ = await service.run("doctor")
    service.variables["AWS_SECRET_ACCESS_KEY"] = "a-mistyped-secret"
    code, broken, _ = await service.run("doctor")
    service.variables |= KEYS

    assert (f"s3://{BUCKET}/threadsmith/" in healthy, shelf.objects()) == (True, before)
    assert (code, "SignatureDoesNotMatch" in broken, "a-mistyped-secret" in broken) == (1, True, False)


async def test_a_sweep_spares_an_upload_in_progress_and_what_is_not_ours_but_removes_an_orphan(shelf):
    minio = shelf.minio
    _, artifact = await stalled_upload(shelf)
    await shelf.world.service.kill()
    minio.recover()
    foreign = {artifact, f"other/{artifact}", "threadsmith/not-ours"}
    for key in foreign:
        minio.s3.put_object(Bucket=BUCKET, Key=key, Body=b"theirs")
    minio.s3.create_multipart_upload(Bucket=BUCKET, Key="other/upload")
    assert await shelf.sweep() == []

    shelf.age(artifact)
    assert await shelf.sweep() == [f"unfinished upload {artifact}: 'large.tmp', 20 MB"]
    assert (minio.unfinished(), foreign <= minio.keys()) == ({"other/upload"}, True)
