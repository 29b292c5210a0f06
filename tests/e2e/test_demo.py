"""`make demo`: the whole story, and what the scripted model says when a visitor leaves its path."""

import asyncio
import os
import shutil
import signal
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import pytest
import pytest_asyncio

from tests.demo import autoplay, story
from tests.demo.stage import open_stage
from tests.standins.model import ScriptedModel
from tests.support import require, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

ROOT = Path(__file__).parents[2]
ANSWER = "My first fix made it €80 for everyone"
FAILED_ROUND = "Round 1 failed and went back to the agent: tests.test_shipping.ShippingTest.test_others_pay"
NOT_IN = "The rule for members isn't in."


@asynccontextmanager
async def demo(temporary, *arguments, **variables):
    temporary.mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": str(Path.home()), "TMPDIR": str(temporary)} | variables
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "tests.demo", *arguments),
        cwd=ROOT,
        env=environment,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        await process.communicate()


async def played(temporary, **variables):
    async with demo(temporary, "--auto", **variables) as process:
        output, _ = await process.communicate()
    print(output.decode())
    return process.returncode, output.decode()


async def test_auto_plays_the_story_through_a_crash_and_leaves_nothing_behind(tmp_path):
    code, output = await played(tmp_path / "tmp")

    marks = ["before: FAILED (failures=2)", "[Approve]", "kill -9", "Bob presses", FAILED_ROUND]
    marks += ["Checks passed", "after 1 rework", ANSWER, "checkout: OK", "HTTP 200"]
    marks += ["Tests changed", "[Accept test changes]", "Bob presses Accept", "Bob accepted"]
    assert code == 0
    assert sorted(marks, key=output.index) == marks
    assert list((tmp_path / "tmp").iterdir()) == []


async def test_auto_works_without_bubblewrap_and_then_leaves_a_real_model_out(tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "git").symlink_to(shutil.which("git"))
    (programs / "python3").symlink_to(Path(sys.executable).resolve())
    for program in (each for folder in ("/usr/bin", "/bin") for each in Path(folder).iterdir()):
        if program.name != "bwrap" and not (programs / program.name).is_symlink():
            (programs / program.name).symlink_to(program)
    async with ScriptedModel() as hosted:
        access = {"ANTHROPIC_API_KEY": hosted.key, "ANTHROPIC_BASE_URL": hosted.url}
        code, output = await played(tmp_path / "tmp", PATH=str(programs), **access)

    assert (code, hosted.requests) == (0, [])
    assert "It will run unconfined" in output


async def test_a_key_brings_the_real_model_whose_word_alone_does_not_make_auto_pass(tmp_path):
    require(shutil.which("bwrap"), "bubblewrap is not installed")
    async with ScriptedModel() as hosted:
        hosted.default = "All done, and the tests pass."
        code, output = await played(
            tmp_path / "tmp", ANTHROPIC_API_KEY=hosted.key, ANTHROPIC_BASE_URL=hosted.url
        )

    assert code == 1
    assert all(text in output for text in ("A real model is answering", hosted.default, "checkout: FAILED"))


async def test_the_demo_names_its_page_and_cleans_up_on_ctrl_c(tmp_path):
    async with demo(tmp_path / "tmp") as process:
        await process.stdout.readuntil(b"Open ")
        address = (await process.stdout.readline()).decode().strip()
        async with aiohttp.ClientSession() as http, http.get(address) as page:
            assert 'id="banner"' in await page.text()
        os.killpg(process.pid, signal.SIGINT)
        rest, _ = await process.communicate()

    left = list((tmp_path / "tmp").iterdir())
    assert (process.returncode, b"Traceback" in rest, left) == (0, False, []), rest.decode()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def stage():
    async with open_stage() as stage:
        yield stage
        assert stage.model.rejected == []


async def press(slack, root, label):
    card = await slack.wait_for(root, button="Approve")
    await slack.click(card, label)
    await until(lambda: not card.buttons, "the card to be settled")


async def test_after_a_denial_it_claims_nothing_and_goes_on_when_asked(stage):
    slack, root = stage.slack, await stage.slack.mention(story.REQUEST)
    await press(slack, root, "Deny")
    assert NOT_IN in (await slack.wait_for(root, "Alice denied it")).content

    await slack.say("Try again!", thread=root)
    await press(slack, root, "Approve")
    await press(slack, root, "Deny")
    result = await slack.wait_for(root, "The rule for members is in")
    assert ("Checks passed" in result.content, "/a/" in result.content) == (True, False)


async def test_two_clicks_lead_through_a_failed_round_to_a_pass_and_an_undo_is_noticed(stage):
    slack, root = stage.slack, await stage.slack.mention(story.REQUEST)
    await press(slack, root, "Approve")
    await press(slack, root, "Approve")
    result = await slack.wait_for(root, ANSWER)
    assert result.text.startswith("Checks passed after 1 rework")
    assert FAILED_ROUND in result.content
    assert "Failed before, and now pass" in result.content.splitlines()[1]
    assert not any(story.CLAIM in each.content for each in slack.replies(root))
    link = result.content.partition("The new fees: ")[2].split()[0]
    async with aiohttp.ClientSession() as http, http.get(link) as page:
        assert "<td>€80<td>€4.90<td>€0<" in await page.text()

    await slack.say("now make it 70", thread=root)
    assert "The rule for members is in" in (await slack.wait_for(root, "I'm a scripted model")).content

    await slack.click(result, "Undo")
    await slack.wait_for(root, "Undone")
    await slack.say("is it in?", thread=root)
    await slack.wait_for(root, NOT_IN)

    await slack.say(story.RESUME, thread=root)
    await press(slack, root, "Approve")
    await press(slack, root, "Approve")
    await until(lambda: sum(ANSWER in each.content for each in slack.replies(root)) == 2, "a second answer")


async def test_after_a_stop_it_picks_up_where_it_was(stage):
    slack, root = stage.slack, await stage.slack.mention(story.REQUEST)
    card = await slack.wait_for(root, button="Approve")
    await slack.click(await slack.wait_for(root, button="Stop"), "Stop")
    await until(lambda: not card.buttons, "the card to be withdrawn")

    await slack.say(story.RESUME, thread=root)
    await press(slack, root, "Approve for this thread")
    await press(slack, root, "Approve")
    await slack.wait_for(root, ANSWER)


async def test_a_reply_that_withdraws_the_card_is_not_taken_for_the_request(stage):
    slack, root = stage.slack, await stage.slack.mention(story.REQUEST)
    await slack.wait_for(root, button="Approve")
    await slack.say("use pytest instead", thread=root)

    assert NOT_IN in (await slack.wait_for(root, "I'm a scripted model")).content


async def test_plan_mode_ends_the_story_before_the_edit(stage):
    root = await stage.slack.mention(f"mode=plan {story.REQUEST}")

    assert NOT_IN in (await stage.slack.wait_for(root, "That step didn't run")).content


@pytest.mark.parametrize("text", ["members should not get free shipping from 80", story.RESUME])
async def test_anything_else_is_told_what_the_script_can_do(stage, text):
    root = await stage.slack.mention(text)

    assert story.REQUEST in (await stage.slack.wait_for(root, "I'm a scripted model")).content


async def test_auto_fails_if_the_tests_were_never_seen_to_fail(stage):
    rules = stage.repository / "shop/shipping.py"
    rules.write_text(story.FOR_MEMBERS)
    try:
        assert await autoplay.play(stage, bwrap=None) is False
    finally:
        rules.write_text(story.ORIGINAL)
