"""Plays the visitor's part in the terminal, and judges the outcome by running the sample's tests."""

import asyncio
import re
import sys
import textwrap

import aiohttp

from bot.chat.message import Press
from tests.demo.stage import SAMPLE
from tests.demo.story import REQUEST, SEQUEL

PATIENCE_SECONDS = 300
PUBLISH_BY_HAND = "!publish shop/shipping.py"
ACCEPT = "Accept test changes"
DECISIONS = {Press.APPROVE, Press.ANSWER, Press.CONTINUE}
UNDER_WAY = {"eyes", "raised_hand"}


async def play(stage, bwrap):
    """Whether the sample's tests failed before the request and pass after it, and the rest goes as told."""
    print(stage.slack.banner)
    if await _tests_pass(stage.repository, bwrap, "before"):
        return False
    root = await stage.slack.mention(REQUEST)
    print(f"\nAlice: {stage.slack.draft}")
    if not await _approve_until_done(stage, root):
        return False
    # A model that answers at once, with no tool, gets no checkout. Then the files are the sample's own.
    checkout = next(stage.service.data.glob("sessions/*/checkout"), stage.repository)
    if not await _tests_pass(checkout, bwrap, "in the thread's checkout"):
        return False
    if not await _link_opens(stage.slack, root):
        return False
    return not stage.is_scripted or await _accept_new_fee(stage.slack, root)


async def _accept_new_fee(slack, root):
    await slack.say(SEQUEL, thread=root)
    print(f"\nAlice: {SEQUEL}")
    changed = await _next_result(slack, root)
    _show(slack, changed)
    if ACCEPT not in changed.buttons:
        return False
    await slack.click(changed, ACCEPT, user="UBOB")
    print(f"\nBob presses {ACCEPT}.")
    _show(slack, verdict := await _next_result(slack, root, after=changed))
    return verdict.text.startswith("Checks passed")


async def _next_result(slack, root, after=None):
    """Without a sandbox, each round of checks has a card first."""
    thread = slack.thread(root)
    seen = thread[: thread.index(after) + 1] if after else thread

    def news():
        unseen = (each for each in slack.replies(root) if each not in seen)
        return next((each for each in unseen if _asks(each) or "For <@" in each.content), None)

    while True:
        await slack.until(news, PATIENCE_SECONDS)
        if not _asks(message := news()):
            return message
        seen.append(message)
        await slack.click(message, "Approve", user="UBOB")


async def _link_opens(slack, root):
    if not any("Revoke" in each.buttons for each in slack.replies(root)):
        # A real model wasn't asked to publish anything.
        await slack.say(PUBLISH_BY_HAND, thread=root)
        await slack.click(await slack.wait_for(root, button="Approve"), "Approve", user="UBOB")
        print(f"\nAlice: {PUBLISH_BY_HAND}\n\nBob presses Approve.")
    link = re.search(r"http://\S+", (await slack.wait_for(root, button="Revoke")).content)[0]
    async with aiohttp.ClientSession() as http, http.get(link) as response:
        print(f"\nThe published link, {link}: HTTP {response.status}, {len(await response.read())} bytes")
        return response.status == 200


async def _approve_until_done(stage, root):
    slack, approved = stage.slack, []
    while card := await _next_card(slack, root, approved):
        _show_rework(slack, root)
        _show(slack, card)
        if "Approve" not in card.buttons:
            print("\nThat needs a person. Run `make demo`, and answer it in the browser.")
            return False
        if not approved:
            await _crash(stage.service)
        await slack.click(card, "Approve", user="UBOB")
        print("\nBob presses Approve.")
        approved.append(card)
    await slack.until(
        lambda: not any("Stop" in each.buttons for each in slack.replies(root)), PATIENCE_SECONDS
    )
    # The reaction can overtake the result, which is the one message that is addressed to Alice.
    await slack.wait_for(root, f"For <@{root.user}>", timeout=PATIENCE_SECONDS)
    for message in slack.replies(root):
        if message not in approved:
            _show(slack, message)
    return True


async def _next_card(slack, root, approved):
    """None once the run has ended."""

    def pending():
        cards = (each for each in slack.replies(root) if each.buttons and each not in approved)
        return next((each for each in cards if _asks(each)), None)

    await slack.until(lambda: root.reactions - UNDER_WAY or pending(), PATIENCE_SECONDS)
    return None if root.reactions - UNDER_WAY else pending()


def _asks(message):
    """Results and notices have buttons too, but no run waits for those."""
    actions = (block for block in message.blocks if block["type"] == "actions")
    presses = {each.get("action_id", "").partition(":")[0] for block in actions for each in block["elements"]}
    return not DECISIONS.isdisjoint(presses)


def _show_rework(slack, root):
    """The progress message is edited in place, which a terminal can't show later."""
    for message in slack.replies(root):
        if "Stop" in message.buttons and "Rework" in message.content:
            print("\nThe agent called its fix done. The service ran the checks, and sent it back:")
            _show(slack, message)


async def _crash(service):
    print(f"\nWhile the card waits: kill -9 {service.process.pid}")
    await service.kill()
    await service.start()
    print(f"The service is back, as process {service.process.pid}.")


def _show(slack, message):
    text = re.sub(r"<!date[^|>]*\|([^>]*)>", r"\1", message.content)
    for user in slack.users.values():
        text = text.replace(f"<@{user.id}>", f"@{user.name}")
    text += "".join(f"(attached: {file.name})" for file in message.files)
    buttons = " ".join(f"[{label}]" for label in message.buttons)
    print("\nsmith:\n" + textwrap.indent(f"{text}\n{buttons}".strip(), "  │ ", lambda _: True))


async def _tests_pass(folder, bwrap, when):
    """Runs the sample's own tests, which the model can't have changed, on the code in `folder`."""
    confined = [bwrap, "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-all", "--die-with-parent"]
    command = [*(confined if bwrap else []), sys.executable, "-B", "-m", "unittest", "discover"]
    process = await asyncio.create_subprocess_exec(
        *command, "-s", SAMPLE / "tests", cwd=folder, env={}, stderr=asyncio.subprocess.PIPE
    )
    _, report = await process.communicate()
    last_line = report.decode(errors="replace").strip().rpartition("\n")[2]
    print(f"\nThe sample's tests, {when}: {last_line}")
    return process.returncode == 0
