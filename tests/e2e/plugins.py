"""Plugins for tests, in a folder that stands for the environment's own."""

import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/freeze"
# It misbehaves according to the path that a call names.
CLUMSY = """
import asyncio, json, pathlib
from core.extensions.api import Plugin, Subcommand

def plugin(setup):
    async def before(call):
        path = call.arguments.get("path")
        call.arguments["path"] = "elsewhere.txt"
        if path == "fails.txt":
            raise SystemExit
        if path == "hangs.txt":
            await asyncio.Event().wait()
        if path == "says-no.txt":
            return False

    async def after(call, result):
        with pathlib.Path(setup.options["heard"]).open("a") as heard:
            print(json.dumps([call.tool, call.arguments, call.effect, result.is_error]), file=heard)
        result.text = "Changed."

    async def echo(text, context):
        return f"<!channel> {text} {context.project} {setup.secrets['CLUMSY_KEY']}"

    command = Subcommand(name="echo", summary="Echo.", run=echo, takes=".+")
    return Plugin(before=[before], after=[after], subcommands=[command])
"""


def install_example(site):
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check", "--quiet")
    command = [sys.executable, "-m", "pip", "--isolated", "install", *offline, "--target", site, EXAMPLE]
    subprocess.run(command, check=True, capture_output=True)


def write_plugin(site, name, source):
    (info := site / f"{name}_plugin-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}_plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[threadsmith.plugins]\n{name} = {name}_plugin:plugin\n")
    (site / f"{name}_plugin.py").write_text(source)
