"""Runs the real service on a sample repository, with a local stand-in for Slack."""

import argparse
import asyncio
import shutil
import signal
import sys

from core.config.settings import SandboxChoice
from core.sandbox.probe import probe_sandbox
from tests.demo import autoplay
from tests.demo.stage import open_stage, provider_with_key

# Slow enough for a visitor to watch the progress message change.
THINKING_SECONDS = 0.7


async def visit(stage):
    stage.model.delay = THINKING_SECONDS
    print(f"{stage.slack.banner}\n\n    Open {stage.slack.page_url}\n")
    print("The request is ready there: press Send. Ctrl-C here ends the demo and removes its files.")
    # Ctrl-C reaches the service too, which then ends with 0.
    if await stage.service.process.wait():
        sys.exit(f"The service has stopped:\n{stage.service.log}")


async def run(auto, scripted):
    sandbox = await probe_sandbox(SandboxChoice.AUTO)
    provider = None if scripted else provider_with_key()
    if sandbox.problem:
        print(f"Commands will run unconfined, each after its approval. {sandbox.problem}")
    if auto and provider and not sandbox.confined:
        print("--auto approves commands unread, so without a sandbox it leaves the real model out.")
        provider = None
    print("Starting Threadsmith on a sample shop…")
    async with open_stage(provider) as stage:
        if not auto:
            await visit(stage)
        elif not await autoplay.play(stage, sandbox.confined and shutil.which("bwrap")):
            sys.exit(
                "\nThe demo failed: the sample's tests should fail before the request and pass after it, "
                "the published link should open, and accepting the changed tests should give a pass."
            )


async def until_interrupted(options):
    task = asyncio.current_task()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # A second Ctrl-C must not cut the cleaning up short.
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    try:
        await run(options.auto, options.scripted)
    except asyncio.CancelledError:
        return "\nInterrupted." if options.auto else 0
    except TimeoutError:
        return "The demo gave up waiting for the service or the model."


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.demo", description=__doc__)
    parser.add_argument("--auto", action="store_true", help="play the whole story in the terminal")
    parser.add_argument("--scripted", action="store_true", help="use the scripted model even if a key is set")
    sys.stdout.reconfigure(line_buffering=True, errors="replace")
    sys.exit(asyncio.run(until_interrupted(parser.parse_args())))


if __name__ == "__main__":
    main()
