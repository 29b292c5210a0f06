"""What a prepared environment saves, on a real package with only `repo` set."""

import asyncio
import os
import shutil
import sys
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from statistics import median

import psutil

from tests.bench.contenders import contender
from tests.bench.measures import FEW_SAMPLES, Row
from tests.standins.model import call
from tests.support import commit_files, until

PACKAGE, VERSION = "marshmallow", "4.0.0"
SOURCE_FILE = "src/marshmallow/utils.py"
# What a web application might need. The package's own dependencies are a few hundred files.
LARGE_REQUIREMENTS = ("wagtail==7.0", "Django==5.2.1", "boto3==1.38.20", "sympy==1.14.0", "pandas==2.3.3")
FEWEST_FILES = 20_000
FRESH_INSTALLS = 3
THREADS, EDITS = 2, 3
PATIENCE_SECONDS = 900
# pip's own settings, and the certificates that it needs to reach its index.
_FOR_PIP = ("PIP_", "SSL_CERT_", "REQUESTS_CA_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


async def verdict():
    async with _package() as origin, _serving(origin) as bot:
        await _install(origin, bare := origin.with_name("bare"))

        async def in_turn(number):
            began = time.perf_counter()
            await _change(bot, number)
            ours = time.perf_counter() - began
            await bot.rest()
            return ours, await _run(bare, ".venv/bin/python", "-m", "pytest")

        # The first thread waits for the install and runs the base's suite, and the bare one writes bytecode.
        _, *turns = [await in_turn(number) for number in range(1 + FEW_SAMPLES)]
    ours, suite = map(median, zip(*turns, strict=True))
    yield Row("Mention to verdict, second thread, against the bare suite", "s", ours, suite, most=2.5)


async def warm():
    async def until_first_result(bot):
        moments = [time.perf_counter()]

        def see_it(request):
            moments.append(time.perf_counter())
            assert "/.venv/" in request.tool_results[-1], request.tool_results[-1]
            return "The answer."

        root = await bot.world.ask(call("bash", command="python -c 'import django; print(django)'"), see_it)
        await bot.world.slack.wait_for(root, "The answer.", timeout=PATIENCE_SECONDS)
        await bot.rest()
        return moments[1] - moments[0]

    async with _package(LARGE_REQUIREMENTS) as origin:
        # This one fills pip's cache, so that the baseline doesn't grow with a slow network.
        await _install(origin, fresh := origin.with_name("fresh"))
        files = sum(len(names) for _, _, names in os.walk(fresh / ".venv"))
        assert files >= FEWEST_FILES, f"The install has only {files:,} files."
        async with _serving(origin) as bot:
            await until_first_result(bot)
            firsts, installs = [], []
            for _ in range(FRESH_INSTALLS):
                firsts += [await until_first_result(bot) for _ in range(FEW_SAMPLES // FRESH_INSTALLS)]
                installs.append(await _install(origin, fresh))
    measure = f"First command, second thread, against a fresh install of {files:,} files"
    yield Row(measure, "s", median(firsts), median(installs), most=0.05)


async def installs():
    async with _package() as origin, _serving(origin) as bot:
        seen = set()
        watching = asyncio.create_task(_watch_installs(bot, seen))
        try:
            for thread in range(THREADS):
                root = await _change(bot, thread * EDITS)
                for edit in range(1, EDITS):
                    await _change(bot, thread * EDITS + edit, root)
            await bot.rest()
        finally:
            watching.cancel()
    assert seen, "No install was seen, so they are not being counted."
    yield Row("Installs for three edits, in each of two threads", "", len(seen), most=1)


async def _change(bot, number, root=None):
    """Adds code that no other change adds, so no verdict is known yet. Returns when the thread has one."""
    world = bot.world
    line = "def is_generator("
    edit = call("edit", path=SOURCE_FILE, old=line, new=f"CHANGE_{number} = {number}\n\n\n{line}")
    steps = edit, f"Made {number}."
    message = await (world.reply(root, *steps) if root else world.ask(*steps))
    root = root or message

    def result():
        return next((each for each in world.slack.replies(root) if steps[-1] in each.content), None)

    shown = await until(result, "the verdict", PATIENCE_SECONDS)
    assert "Checks passed" in shown.content, shown.content
    return root


async def _watch_installs(bot, seen):
    """Counts pip's processes, and so doesn't take the service's word. Each lasts for seconds."""
    service = psutil.Process(bot.world.service.process.pid)

    def is_install(process):
        words = process.cmdline()
        return words[2:4] == ["install", "-e"] and words[1].endswith("pip")

    while True:
        for process in service.children(recursive=True):
            with suppress(psutil.Error):
                # Until it has started its program, a child has its parent's command line.
                if is_install(process) and not is_install(process.parent()):
                    seen.add((process.pid, process.create_time()))
        await asyncio.sleep(0.1)


@asynccontextmanager
async def _package(requirements=()):
    """Its released source, as a git repository."""
    with tempfile.TemporaryDirectory(prefix="threadsmith-bench-") as name:
        folder = Path(name)
        wanted = ("--no-deps", "--no-binary", PACKAGE, f"{PACKAGE}=={VERSION}")
        await _run(folder, sys.executable, "-m", "pip", "download", *wanted)
        await _run(folder, "tar", "-xf", f"{PACKAGE}-{VERSION}.tar.gz")
        origin = folder / f"{PACKAGE}-{VERSION}"
        commit_files(origin, {"requirements.txt": "\n".join(requirements)} if requirements else {})
        yield origin


@asynccontextmanager
async def _serving(origin):
    async with contender(project={"repo": str(origin)}) as bot:
        own = {name: value for name, value in os.environ.items() if name.upper().startswith(_FOR_PIP)}
        bot.world.service.variables |= own
        await bot.start()
        yield bot


async def _install(origin, folder):
    """As a developer would, in a new clone. Returns the seconds that it took."""
    await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
    await _run(origin, "git", "clone", "-q", ".", folder)
    listed = ["-r", "requirements.txt"] if (folder / "requirements.txt").exists() else []
    made = await _run(folder, sys.executable, "-m", "venv", ".venv")
    return made + await _run(folder, ".venv/bin/python", "-m", "pip", "install", "-e", ".[tests]", *listed)


async def _run(folder, *command):
    """Returns the seconds that it took."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    began, pipe, merged = time.perf_counter(), asyncio.subprocess.PIPE, asyncio.subprocess.STDOUT
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, env=env, stdout=pipe, stderr=merged)
    output, _ = await process.communicate()
    if process.returncode:
        raise RuntimeError(
            f"{' '.join(map(str, command))} failed:\n{output.decode(errors='replace')[-2000:]}"
        )
    return time.perf_counter() - began


MEASURES = {each.__name__: each for each in (verdict, warm, installs)}
