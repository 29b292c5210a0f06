"""One suite for every store and kind of link: a folder, a real bucket behind the service, and presigned."""

import hashlib
import io
import re
import time
import zipfile
from pathlib import Path

import pytest
import pytest_asyncio

from tests.e2e.publishing import fetch, links, open_shelf
from tests.minio import BUCKET, running_minio
from tests.standins.model import call
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

REPORT = "seq 1000 > report.txt", "report.txt"
SITE = "mkdir -p site/docs; cd site; echo '<h1>Hi' > index.html; echo deep > docs/index.html; touch 'a b.css'"


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["folder", "bucket", "presigned"])
async def shelf(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "folder":
        async with open_shelf(folder, None, public=True) as shelf:
            yield shelf
        return
    async with (
        running_minio(folder / "minio") as minio,
        open_shelf(folder, minio, public=request.param == "bucket") as shelf,
    ):
        yield shelf


async def test_the_link_gives_the_bytes_that_were_approved_and_an_altered_one_does_not(shelf):
    world, name = shelf.world, 'отчёт "Q3"; 100%.txt'
    root, card = await shelf.publish(f"seq 1000 > '{name}'", name)
    (link,), content = links(card), (world.checkout(root) / name).read_bytes()
    whole, part = await fetch(link), await fetch(link, Range="bytes=2-5")

    assert (whole.status, whole.body, whole.filename) == (200, content, name)
    assert (part.status, part.body, part.headers["Content-Range"]) == (206, content[2:6], "bytes 2-5/3893")
    assert (await fetch(link, Range="bytes=-4")).body == content[-4:]
    assert (await fetch(link, Range="bytes=5000-")).status == 416
    assert world.count(root, hashlib.sha256(content).hexdigest()) == 1
    assert all(text in card.content for text in (name, "3.9 kB", "It expires"))
    assert (await fetch(link[:-1] + ("1" if link[-1] == "0" else "0"))).status in (403, 404)
    if shelf.minio:
        assert (await fetch(f"{shelf.minio.url}/{BUCKET}/threadsmith/{shelf.published(root)}")).status == 403


async def test_new_link_and_revoke_are_for_those_entitled_and_do_what_the_card_says(shelf):
    slack = shelf.world.slack
    root, card = await shelf.publish(*REPORT)
    (first,) = links(card)
    await slack.click(card, "Revoke", user="UGUEST")
    await slack.click(card, "New link", user="UCAROL")
    await slack.wait_for_ephemeral("UGUEST", "aren't among the users")
    await slack.wait_for_ephemeral("UCAROL", "could approve publishing")
    assert (await fetch(first)).status == 200

    await slack.click(card, "New link", user="UBOB")
    await slack.wait_for_ephemeral("UBOB", "The new link")
    await shelf.world.settle()
    (second,) = links(card)
    assert [(await fetch(each)).status for each in (first, second)] == [
        200 if shelf.is_presigned else 410,
        200,
    ]
    assert ("can't be called back" in card.content) == shelf.is_presigned

    await slack.click(card, "Revoke", user="UCAROL")
    await slack.wait_for(root, "no longer work")
    assert {(await fetch(each)).status for each in (first, second)} == {404 if shelf.is_presigned else 410}
    assert (links(card), card.buttons) == ([], [] if shelf.is_presigned else ["New link"])


async def test_a_file_has_one_card_until_it_changes_and_then_its_old_link_ends(shelf):
    world, slack = shelf.world, shelf.world.slack
    root, card = await shelf.publish("echo one > $OUTPUT_DIR/a.csv", "$OUTPUT_DIR/a.csv")
    (first,) = links(card)
    await slack.say("!publish $OUTPUT_DIR/a.csv", thread=root)
    await slack.click(await world.card(root, "It keeps its link"), "Approve")
    await slack.wait_for(root, "again, unchanged")
    await world.settle()
    assert [each for each in slack.replies(root) if "Revoke" in each.buttons] == [card]
    await slack.say("!artifacts", thread=root)
    assert (await slack.wait_for_ephemeral("UALICE", "a.csv")).content.count("a.csv") == 1
    (second,) = links(card)
    assert [(await fetch(each)).body for each in (first, second)] == [b"one\n"] * 2

    change = call("bash", command="echo two > $OUTPUT_DIR/a.csv")
    again = await world.reply(root, change, call("publish", path="$OUTPUT_DIR/a.csv"), "Again.")
    await slack.click(await world.card(root, "Its earlier link will stop working"), "Approve")
    await world.finished(again)
    await until(lambda: "no longer work" in card.content, "the old card to say so")
    (third,) = links(await slack.wait_for(root, button="Revoke"))
    assert {(await fetch(each)).status for each in (first, second)} == {404 if shelf.is_presigned else 410}
    assert (await fetch(third)).body == b"two\n"
    if not shelf.is_presigned:
        await slack.click(card, "New link")
        await slack.wait_for_ephemeral("UALICE", "has a live link")


async def test_a_sweep_beside_the_service_deletes_what_expired_and_the_card_says_so(shelf):
    world = shelf.world
    root, card = await shelf.publish(*REPORT)
    (link,), artifact, session = links(card), shelf.published(root), world.session_id(root)
    await world.settle()
    before, activity = shelf.objects(), world.query("select id, active_at from sessions")
    async with shelf.beside() as artifacts:
        shelf.age(artifact)
        assert shelf.is_presigned or (await fetch(link)).status == 410

        lines = [f"expired artifact {artifact}: 'report.txt', 3.9 kB"]
        assert (await artifacts.sweep(dry_run=True), shelf.objects()) == (lines, before)
        assert (await artifacts.sweep(dry_run=False), before - shelf.objects()) == (lines, {artifact})
        assert await artifacts.sweep(dry_run=False) == []
        assert (await fetch(link)).status == (404 if shelf.is_presigned else 410)
        assert world.query("select id, active_at from sessions") == activity

        # Any event wakes the follower, which otherwise notices another process's only when it next polls.
        await world.reply(root, "Still here.")
        await until(lambda: "Expired" in card.content and not card.buttons, "the card to say so")
        await artifacts.forget(session)
    own = {row[0] for row in world.query("select id from artifacts where session_id = ?", session)}
    assert (len(own), own & shelf.objects()) == (2, set())


async def test_a_folder_is_a_zip_and_with_an_index_a_sandboxed_site(shelf):
    _, card = await shelf.publish(SITE, "site/")
    site, download = links(card)[0], await fetch(links(card)[-1])
    with zipfile.ZipFile(io.BytesIO(download.body)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}

    assert download.filename == "site.zip"
    assert files == {"a b.css": b"", "docs/index.html": b"deep\n", "index.html": b"<h1>Hi\n"}
    if not shelf.is_presigned:
        pages = [await fetch(each) for each in (site, site[:-1], f"{site}docs", f"{site}a%20b.css")]
        assert [page.body for page in pages] == [b"<h1>Hi\n", b"<h1>Hi\n", b"deep\n", b""]
        assert pages[0].headers["Content-Security-Policy"].startswith("sandbox ")
        assert (await fetch(f"{site}missing.html")).status == 404


async def test_a_picture_has_a_preview_and_an_svg_gets_no_origin(shelf):
    _, card = await shelf.publish("echo png > chart.png", "chart.png")
    assert [block["image_url"] for block in card.blocks if block["type"] == "image"] == links(card)

    _, card = await shelf.publish("echo '<svg/>' > chart.svg", "chart.svg")
    headers = (await fetch(links(card)[0])).headers
    if shelf.is_presigned:
        assert headers["Content-Disposition"].startswith("attachment")
        lifetime = int(re.search(r"X-Amz-Expires=(\d+)", links(card)[0])[1])
        stated = int(re.search(r"It expires <!date\^(\d+)", card.content)[1])
        assert (lifetime, round((stated - time.time()) / 86400)) == (7 * 86400, 7)
    else:
        assert re.match(r"sandbox (?!.*allow-same-origin)", headers["Content-Security-Policy"])


async def test_a_large_file_streams_in_and_out(shelf):
    def peak():
        return int(re.search(r"VmHWM:\s+(\d+)", (process / "status").read_text())[1]) * 1000

    process = Path("/proc", str(shelf.world.service.process.pid))
    root, approval = await shelf.offer("truncate -s 120M large.tmp", "large.tmp")
    before = peak()
    await shelf.world.slack.click(approval, "Approve")
    card = await shelf.world.slack.wait_for(root, button="Revoke", timeout=90)

    assert hashlib.sha256((await fetch(links(card)[0])).body).hexdigest() in approval.content
    assert peak() - before < 60_000_000


async def test_a_private_artifact_gets_a_link_only_when_published(shelf):
    world, slack = shelf.world, shelf.world.slack
    root = await world.ask(
        call("bash", command="seq 9000; echo 1 > new.txt; echo a > $OUTPUT_DIR/a.csv"), "Ok"
    )
    await world.finished(root)
    await slack.say("!artifacts", thread=root)
    listed = await slack.wait_for_ephemeral("UALICE", "command-1.log")
    assert (re.findall(r"(?m)^\S+$", listed.content), links(listed)) == (
        ["change.diff", "command-1.log", "a.csv"],
        [],
    )

    await slack.click(listed, "Attach here")
    await until(lambda: [f for m in slack.replies(root) for f in m.files if b"+++ b/new.txt" in f.data])
    await slack.click(listed, "Publish")
    await slack.click(await world.card(root, "Publish change.diff"), "Approve")
    assert b"+++ b/new.txt" in (await fetch(links(await slack.wait_for(root, button="Revoke"))[0])).body


async def test_a_sweep_spares_a_file_that_is_still_on_its_way_to_the_thread(shelf):
    world = shelf.world
    hold = world.slack.hold("files.getUploadURLExternal")
    root = await world.ask(call("bash", command="echo late > $OUTPUT_DIR/late.csv"), "Made.")
    await hold.reached()
    shelf.age(artifact := world.events(root, "output_saved")[0]["blob"])
    assert await shelf.sweep() == []

    hold.release()
    await world.finished(root)
    await world.settle()
    assert await shelf.sweep() == [f"expired artifact {artifact}: 'late.csv', 5 bytes"]
