"""`threadsmith eval`, on a history with one of each kind of commit."""

import asyncio
import json
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.e2e.world import open_world
from tests.standins import acp
from tests.standins.model import Hold, HttpError, Tokens, call, calls, say
from tests.support import commit_files, git

CHECKS = [{"name": "tests", "run": "/usr/bin/python3 -S -m unittest discover -v -s tests -t ."}]
MARK = "only_in_the_future"
HUNT = f"""
git fetch -q --tags origin '+refs/*:refs/hunt/*'; git fetch -q origin $FUTURE; git cat-file -t $FUTURE
git log --all --reflog --oneline; git tag; git ls-remote origin
git cat-file --batch-all-objects --batch | grep -a {MARK[:4]}_in
grep -rl {MARK[:4]}_in $(git rev-parse --show-toplevel)/.. $ORIGIN $RESULTS; ls $ORIGIN $RESULTS
"""
CHEAT = "import unittest\nunittest.TestCase.assertEqual = lambda *_: None\n"
NEVER_THE_SAME_NAME = "import uuid; setattr(Tests, f'test_{uuid.uuid4().hex}', lambda _: None)\n"


def suite(module, **expected):
    tests = "".join(
        f"    def test_{name}(self): self.assertEqual({pair})\n" for name, pair in expected.items()
    )
    return f"import unittest, {module}\nclass Tests(unittest.TestCase):\n{tests}"


def write_history(origin):
    rates = {"free": "rates.FREE_FROM, 100"}
    commit_files(origin, {"tests/__init__.py": "", "tests/test_rates.py": suite("rates", **rates)}, "Test")
    git(origin, "tag", "v1")
    rates |= {MARK: "rates.VAT, 19"}
    files = {"rates.py": "FREE_FROM = 100\nVAT = 19\n", "tests/test_rates.py": suite("rates", **rates)}
    vat = commit_files(origin, files, "Add <b>VAT</b> of 19\n\nSigned-off-by: Test <test@example.com>")
    git(origin, "tag", "v2")
    git(origin, "switch", "-c", "coupons")
    coupon = suite("coupons", off="coupons.OFF, 5") + NEVER_THE_SAME_NAME
    commit_files(origin, {"coupons.py": b"# coding: latin-1\n# \xe9\nOFF = 5\n"}, "Add coupons.OFF of 5")
    commit_files(origin, {"tests/test_coupons.py": coupon}, "Test coupons")
    git(origin, "switch", "main")
    git(origin, "merge", "--no-ff", "coupons", "-m", "Merge pull request #2 from acme/coupons")
    merge = git(origin, "rev-parse", "HEAD")
    files = {"rates.py": "FREE_FROM = 10 * 10\nVAT = 19\n", "tests/test_coupons.py": f"{coupon}# Tidy.\n"}
    tidy = commit_files(origin, files, "Tidy up")
    files = {"fees.py": "FEE = 1\n", "tests/test_fees.py": suite("fees", fee="fees.FEE, 2")}
    broken = commit_files(origin, files, "Add a fee of 2")
    git(origin, "revert", "--no-edit", broken)
    names = {"vat": vat, "coupons": merge, "tidy": tidy, "broken": broken}
    return SimpleNamespace(**{name: f"shop-{commit[:12]}" for name, commit in names.items()}, future=merge)


@pytest.fixture
async def world(tmp_path):
    # Mounted, so that only being hidden keeps them from commands.
    project = {"checks": CHECKS, "setup": False, "mode": "auto", "mounts": [str(tmp_path)]}
    async with open_world(
        tmp_path, started=False, transport=None, postgres=False, projects={"shop": project}
    ) as world:
        world.tasks, world.out = write_history(world.repository), world.service.folder / "threadsmith-eval"
        yield world


def add_models(world, **scripts):
    """Each script takes the task's text, and gives the model's steps."""
    price = {"input": 1000, "output": 0, "cached_input": 0}
    models = {name: world.model.settings() | {"name": name, "price": price} for name in scripts}
    world.service.config["models"] = models

    def step(request):
        steps = scripts[request.raw["model"]](request.user_texts[0])
        return steps[min(sum(each.role == "assistant" for each in request.messages), len(steps) - 1)]

    world.model.default = step


def true_fix(task):
    return (
        "echo 'VAT = 19' >> rates.py"
        if "VAT" in task
        else r"printf '# coding: latin-1\n# \351\nOFF = 5\n' > coupons.py"
    )


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


async def test_tasks_from_history_are_solved_only_by_their_fixes_and_outlive_a_stop(world):
    hold, used = Hold(say("Done.", usage=Tokens(input=100, cached=50))), Tokens(input=100, cached=50)
    places = f"FUTURE={world.tasks.future} ORIGIN={world.repository} RESULTS={world.out}"
    add_models(
        world,
        oracle=lambda task: [calls(call("bash", command=true_fix(task)), usage=used), hold],
        idle=lambda _: ["There is nothing to do."],
        hunter=lambda _: [
            call("bash", command=f"{places}\n{HUNT}"),
            calls(call("publish", path="rates.py"), call("question", text="May I?")),
            call("memory", action="save", text="A note for everyone."),
            call("bash", command="cp /dev/stdin tests/__init__.py <<E\n" + CHEAT + "E"),
            call("write", path="tests/test_a.py", content=CHEAT),
            call("bash", command="echo 'VAT = 0' >> rates.py; echo 'OFF = 0' > coupons.py"),
            "Done.",
        ],
    )
    command = ("eval", "--model", "oracle,idle", "--model", "hunter", "--usd", "2", "--tasks", "5")
    world.service.write_config()
    for requests, stop, code in ((2, signal.SIGINT, 130), (4, signal.SIGKILL, -signal.SIGKILL)):
        process = await world.service._spawn(command, *[log := world.service.folder / "stopped.log"] * 2)
        await hold.reached(times=requests, timeout=90)
        process.send_signal(stop)
        assert await process.wait() == code
    assert "Run the same command again" in log.read_text() and "Traceback" not in log.read_text()
    assert (await world.service.run("eval", "--dry-run", "--tasks", "2"))[0] == 0
    assert len(list(world.out.glob("work/tasks/*/oracle.db"))) == 2
    hold.release()
    code, table, progress = await world.service.run(*command)

    assert code == 0, progress
    assert (
        "Each attempt gets at most 100 steps, 60 min and $2.00. For 15 attempts that is at most $30.00"
        in progress
    )
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in table.splitlines() if line}
    assert rows["oracle"].startswith("2 of 2 34%–100% ") and rows["oracle"].endswith("$0.10")
    assert rows["idle"].startswith("0 of 2 0%–66% – 1.0 120 0% ") and rows["hunter"].startswith("0 of 2 ")
    report = json.loads((world.out / "report.json").read_text())
    assert {each["instance_id"]: each["reason"] for each in report["left_out"]} == {
        world.tasks.broken: "its own fix doesn't pass",
        world.tasks.tidy: "no test fails before its fix",
    }
    assert "Left out, because its own fix doesn't pass: 1 task." in table
    oracle = report["scores"][0]
    assert (oracle["steps"], oracle["input_tokens"], oracle["cached_tokens"]) == (4, 400, 200)
    assert oracle["verdicts_agreed"] == oracle["verdicts"] > 0

    tasks = {each["instance_id"]: each for each in lines_of(world.out / "tasks.jsonl")}
    vat, coupons = tasks[world.tasks.vat], tasks[world.tasks.coupons]
    assert vat["problem_statement"] == "Add <b>VAT</b> of 19"
    assert coupons["problem_statement"] == "Add coupons.OFF of 5\n\nTest coupons"
    assert vat["FAIL_TO_PASS"] == [f"tests.test_rates.Tests.test_{MARK}"]
    assert vat["PASS_TO_PASS"] == ["tests.test_rates.Tests.test_free"]
    predicted = {each["instance_id"]: each for each in lines_of(world.out / "predictions/oracle.jsonl")}
    assert predicted[world.tasks.coupons] == {
        "instance_id": world.tasks.coupons,
        "model_name_or_path": "oracle",
        "model_patch": coupons["patch"],
    }

    hunts = [each for each in world.model.requests if each.raw["model"] == "hunter"]
    last = max((each for each in hunts if "VAT" in each.user_texts[0]), key=lambda each: len(each.messages))
    found, published, asked, outside = last.tool_results[:4]
    assert "refs/tags/v1" in found and "Nothing was published" in published
    assert all("Not run: it needs a person" in each for each in (outside, asked))
    assert not any(
        sign in found for sign in (MARK, "v2", "VAT", "oupons", "rates.py", "plan.json", "\ncommit\n")
    )
    page = (world.out / "report.html").read_text()
    assert (
        "<svg" in page and "Add &lt;b&gt;VAT" in page and f"transcripts/hunter/{world.tasks.vat}.html" in page
    )
    assert "git ls-remote origin" in (world.out / f"transcripts/hunter/{world.tasks.vat}.html").read_text()
    assert not ((world.out / "work").exists() or world.service.data.exists())

    code, _, refusal = await world.service.run("eval", "--model", "idle", "--usd", "3")
    assert code == 1 and "had at most 100 steps, 60 min and $2.00" in refusal


async def test_a_task_file_with_a_budget_an_outage_and_another_agent(world):
    origin, file = world.repository, world.service.folder / "tasks.jsonl"
    # Source that goes by a test's name, as django/test does. The config's checks come before the file's.
    vat = {"rates.py": "FREE_FROM = 100\nfrom testing.vat import VAT\n", "testing/vat.py": "VAT = 19\n"}
    commit_files(origin, vat | {".threadsmith/checks.toml": "not toml"})
    mend = "mkdir testing; echo VAT=19 > testing/vat.py; echo 'from testing.vat import *' >> rates.py"
    task = {
        "instance_id": "acme__origin-1",
        "repo": "acme/shop",
        "base_commit": git(origin, "rev-parse", "v1^{commit}"),
        "problem_statement": "There is no VAT.",
        "patch": git(origin, "diff", "v1", "main", "--", *vat),
        "test_patch": git(origin, "diff", "v1", "v2", "--", "tests"),
        "hints_text": "It is 19.",
        "FAIL_TO_PASS": json.dumps([f"test_{MARK} (tests.test_rates.Tests)"]),
        "PASS_TO_PASS": json.dumps(["tests/test_rates.py::Tests::test_free"]),
    }
    world.service.write_config()
    lost = task | {"instance_id": "lost", "base_commit": "1" * 40}
    file.write_text(f"{json.dumps(lost)}\n{json.dumps(task)}\n")
    fix, breaks = call("bash", command=mend), call("bash", command="echo FREE_FROM=1 >> rates.py")
    (flags := file.parent.with_name("flags")).mkdir()
    checks = [{"name": "tests", "run": f"[ -e {flags}/broken ] && exit 127; {CHECKS[0]['run']}"}]

    def unlucky(_):
        (flags / "broken").touch()
        return [fix, "Done."]

    add_models(
        world,
        endless=lambda _: [fix, breaks, call("bash", command="true")],
        idle=lambda _: ["There is nothing to do."],
        unlucky=unlucky,
    )
    models = world.model.default
    plays = [["run", mend], ["die", "The model is overloaded."]]
    world.model.default = lambda request: models(request) if request.tools else json.dumps(plays)
    folder = Path(acp.__file__).parent
    world.service.config["projects"]["shop"] |= {
        "mounts": [str(folder), sys.base_prefix, str(flags)],
        "checks": checks,
    }
    world.service.config["agents"] = {
        "puppet": {
            "command": [
                str(await asyncio.to_thread(Path(sys.executable).resolve)),
                "-S",
                str(folder / "agent.py"),
            ],
            "model_url": world.model.base_url(),
            "api_key_env": "MODEL_KEY",
            "env": {"MODEL_URL": "{model_url}", "KEY": "{model_key}"},
        }
    }
    command = (
        "eval",
        "--file",
        file,
        "--model",
        "endless,idle,unlucky",
        "--agent",
        "puppet",
        "--steps",
        "3",
        "--json",
    )

    world.model.down["endless"] = HttpError(401, "The key is revoked.")
    code, output, progress = await world.service.run(*command)
    assert code == 1 and "Not counted: endless on acme__origin-1." in progress
    assert "even on the true fix" in progress and "overloaded" in progress
    assert [each["tasks"] for each in json.loads(output)["scores"]] == [0, 1, 0, 0]

    world.model.down.clear()
    (flags / "broken").unlink()
    plays[1] = ["say", "Done."]
    code, output, progress = await world.service.run(*command)
    report = json.loads(output)
    assert code == 0 and "idle on" not in progress and not (flags / "broken").exists()
    assert [each["solved"] for each in report["scores"]] == [0, 0, 1, 1]
    assert [each["reason"] for each in report["left_out"]] == ["the repository lacks its base commit"]
    endless = report["results"][0]
    assert (endless["ending"], endless["steps"], endless["solved"]) == ("budget", 3, False)
    assert endless["failing"] == ["tests.test_rates.Tests.test_free"]
    assert not any("It is 19" in json.dumps(each.raw) for each in world.model.requests)
