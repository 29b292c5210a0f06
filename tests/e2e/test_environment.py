"""A project that needs a private package, a database and a host or two."""

import base64
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest
import pytest_asyncio

from tests.core.workspace.servers import GET, Echo, serving
from tests.e2e.world import open_world
from tests.standins.company import WHEEL, wheel
from tests.standins.model import call
from tests.support import commit_files, require, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

PASSWORD = "index/pass+word-0123"
TEST = """\
import subprocess, acme_tax
sql = f"create table prices as select 100 * {acme_tax.RATE} as tax; select tax from prices"
print("tax:", subprocess.check_output(["psql", "-qAtc", sql], text=True))
"""


class Index(Echo):
    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(f"ci:{PASSWORD}".encode()).decode():
            self.answer(401, b"", WWW_Authenticate="Basic")
        elif self.path.endswith(WHEEL):
            self.answer(200, wheel())
        else:
            self.answer(200, f'<a href="/{WHEEL}">{WHEEL}</a>'.encode(), Content_Type="text/html")


def postgres():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    require(found, "PostgreSQL is not installed")
    programs = Path(found).resolve().parent
    return {
        "name": "db",
        "run": f"{programs}/initdb -N $SERVICE_DIR && {programs}/postgres -D $SERVICE_DIR -k $SERVICE_DIR",
        "ready": "pg_isready",
    }


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    with serving(handler=Index) as index, serving("127.0.0.2") as listed, serving("127.0.0.3") as unlisted:
        projects = {
            "shop": {
                "setup": 'python3 -m pip config -q set global.index-url "$INDEX" && '
                "python3 -m pip install --disable-pip-version-check -q -t deps -r requirements.txt",
                "setup_secrets": ["INDEX"],
                "env": {"PYTHONPATH": "deps", "PGHOST": "localhost", "PGDATABASE": "postgres"},
                "services": [postgres()],
                "network": [index.host],
            },
            "web": {"setup": False, "network": [listed.host], "private_networks": ["127.0.0.3"]},
            "locks": {"setup": "cp requirements.txt installed.tmp"},
            "broken": {"setup": "seq 900 | xargs; no-such-installer"},
        }
        folder = tmp_path_factory.mktemp("environment")
        async with open_world(folder, projects=projects, started=False) as world:
            commit_files(world.repository, {"requirements.txt": "acme-tax\n", "test_tax.py": TEST})
            world.service.variables["INDEX"] = f"http://ci:{quote(PASSWORD, safe='')}@{index.host}/simple"
            world.listed, world.unlisted = listed, unlisted
            await world.start()
            yield world


def bash(command):
    return call("bash", command=command)


async def test_tests_run_with_a_private_package_and_a_real_database(world):
    look = bash("cat ~/.config/pip/pip.conf; env")
    root = await world.ask(bash("python3 test_tax.py"), look, "Passed.", options="project=shop")
    await world.finished(root)

    tested, looked = world.results(root)
    assert tested == "tax: 1900\n\n[Exit code 0.]"
    assert "index-url = xxxx" in looked and "[redacted]" not in looked
    shown = [each["text"] for each in world.events(root, "noticed")]
    assert "Starting the service db…" in shown and shown[-1] == ""
    assert world.events(root, "run_ended")[0]["changes"] == []
    await until(lambda: not list(world.checkout(root).parent.glob("run-*")), "the run to tidy up")
    files = (path for path in world.service.folder.rglob("*") if path.is_file())
    assert [path for path in files if b"word-0123" in path.read_bytes()] == []


async def test_a_host_is_refused_then_allowed_for_a_run_then_granted_for_the_thread(world):
    slack, host = world.slack, world.unlisted.host
    reach, ask = bash(f"{GET} -f http://{host}"), call("network", host=host, reason="Exchange rates.")
    wait = call("question", text="Go on?", options=["Yes", "No"])
    steps = (bash(f"{GET} http://{world.listed.host}"), reach, ask, wait, reach, "Reached.")
    root = await world.ask(*steps, options="project=web")
    card = await world.card(root, f"Let commands reach {host}")
    assert f"also allows later connections to {host}" in card.content and world.unlisted.seen == []
    await slack.click(card, "Approve")
    question = await slack.wait_for(root, "Go on?", button="Yes")
    await world.crash()
    await slack.click(question, "Yes")
    await world.finished(root)
    listed, refused, _, _, reached = world.results(root)
    assert listed == reached == "hello\n[Exit code 0.]"
    assert f"[Refused hosts: {host}." in refused

    again = await world.reply(root, reach, ask, "Granted.")
    await slack.click(await world.card(root), "Approve for this thread")
    await world.finished(again)
    assert "Refused hosts" in world.results(again)[-2]
    await world.finished(later := await world.reply(root, reach, "Still."))
    assert world.results(later)[-1] == "hello\n[Exit code 0.]"

    query = ("policy", "network", host)
    assert (await world.service.run(*query, "--session", world.session_id(root)))[1].startswith("allow: ")
    assert (await world.service.run(*query, "--project", "web"))[1].startswith("ask: ")
    await world.finished(other := await world.ask(reach, "Refused.", options="project=web"))
    assert "Refused hosts" in world.results(other)[-1]


async def test_a_written_setup_asks_before_it_installs_a_new_package(world):
    steps = (bash("echo left-pad >> requirements.txt"), call("setup"), bash("cat installed.tmp"), "Added.")
    root = await world.ask(*steps, options="project=locks")
    card = await world.card(root, "Install left-pad")
    assert (
        "Add left-pad: any version (requirements.txt)" in card.content
        and "for this thread" not in card.content
    )
    await world.slack.click(card, "Approve")
    await world.finished(root)
    hinted, _, installed = world.results(root)
    assert "Call the `setup` tool" in hinted and installed == "acme-tax\nleft-pad\n[Exit code 0.]"


async def test_people_and_the_agent_are_told_why_setup_failed(world):
    root = await world.ask(bash("true"), "Tried.", options="project=broken")
    await world.slack.wait_for(root, "The program no-such-installer is missing")
    await world.finished(root)
    assert world.results(root)[0].startswith("[The project's setup failed. The program no-such-installer")


async def test_doctor_tries_a_setup_and_its_service(world):
    code, output, _ = await world.service.run("doctor", "--project", "shop")
    assert "db is ready" in output, output
    code, output, _ = await world.service.run("doctor", "--project", "broken")
    assert code == 1 and "The program no-such-installer is missing" in output
