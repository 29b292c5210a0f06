"""HTTP journeys as checks, which need no browser, and how journeys are written and pictures compared."""

import random
from io import BytesIO

import pytest
from PIL import Image

from core.checks import wording
from core.checks.definitions import parse_checks
from core.config.journeys import BrowserSettings
from core.errors import ConfigError
from core.journeys import pixels
from core.sessions.verdicts import Verdict
from tests.e2e.world import sleeper
from tests.webapp import APP, FILES

ORDERING = [
    {
        "request": "post /api/orders",
        "body": {"tea": "Génmai", "gift": True},
        "status": 201,
        "expect_headers": {"content-type": "JSON"},
        "save": {"id": "$.id", "place": "Location"},
    },
    {"request": "/api/orders/{{ id }}", "expect_json": {"$.id": "{{id}}", "$.cookie": "visitor=known"}},
]
API = {"name": "api", "steps": ORDERING}


async def test_http_journeys_work_without_a_browser_and_the_others_say_how_to_get_one(lab, tmp_path):
    lab.browser = BrowserSettings(chromium=tmp_path / "chromium")
    checks = [API, {"name": "page", "steps": [{"goto": "/"}]}, {"name": "looks", "pages": [{"name": "home"}]}]
    report = await lab.check(FILES, "echo >> server.py", app=APP, checks=checks)

    assert [each.verdict for each in report.checks] == [Verdict.PASSED, *[Verdict.UNVERIFIED] * 2]
    assert all("sudo apt install chromium" in each.reason for each in report.checks[1:])
    assert (report.verdict, report.callouts) == (Verdict.UNVERIFIED, ())


async def test_a_wrong_answer_fails_whatever_the_app_prints(lab):
    claim = """print('{"passed": ["", ""]}')"""
    files = FILES | {"wrong.py": f"{claim}\n{FILES['server.py'].replace('visitor=known', 'visitor=new')}"}
    report = await lab.check(files, "cp wrong.py server.py", app=APP, checks=[API])

    assert report.verdict is Verdict.FAILED
    assert [(each.test, each.message) for each in report.checks[0].failures] == [
        ("step 2, GET /api/orders/{{ id }}", 'Expected "visitor=known" at $.cookie, got "visitor=new".')
    ]


async def test_an_app_that_never_becomes_ready_gives_its_log_and_no_pass(lab):
    nap = sleeper()
    app = {"run": f"echo Waiting for the database; setsid {nap} &", "timeout": "1s"}
    report = await lab.check(FILES, "echo >> server.py", app=app, checks=[API])

    assert (report.verdict, report.is_final) == (Verdict.UNVERIFIED, False)
    remarks = " ".join(wording.remarks(report.checks[0]))
    assert "wasn't ready after 1 s" in remarks
    assert "Waiting for the database" in remarks
    assert not nap.is_running()


async def test_a_change_that_keeps_the_app_from_starting_fails_also_without_a_sandbox(unconfined):
    report = await unconfined.check(FILES, "echo 'import tea' > server.py", app=APP, checks=[API])

    assert report.verdict is Verdict.FAILED
    assert "The app ended with exit code 1." in wording.for_model(report)
    assert "No module named 'tea'" in report.checks[0].tail


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ('steps = [{ goto = "http://localhost/" }]', "steps.0.goto: must be a path in the app"),
        ('steps = [{ request = "FETCH /" }]', "must be a method and a path"),
        ('steps = [{ goto = "/", click = "a" }]', "a step has exactly one of"),
        ('steps = [{ click = "a", status = 200 }]', "'status' doesn't go with 'click'"),
        ('steps = [{ clik = "a" }]', "did you mean 'click'"),
        ('steps = [{ request = "/", expect_json = { "id" = 1 } }]', "is not a JSONPath"),
        ("steps = []", "at least one step or page"),
        ('run = "true"\nsteps = [{ goto = "/" }]', "has no 'run' or 'junit'"),
        ('pages = [{ name = "a", viewports = ["wide"] }]', "write it like 1280x720"),
        ('pages = [{ name = "a" }, { name = "A" }]', "each under a name of its own"),
    ],
)
def test_a_wrong_journey_is_explained(written, problem):
    with pytest.raises(ConfigError, match=problem):
        parse_checks(f'[[checks]]\nname = "a"\n{written}')


def png(image):
    image.save(file := BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize("seed", range(5))
def test_every_changed_or_added_pixel_counts(seed):
    chance = random.Random(seed)
    before, taller = Image.new("RGB", (20, 10), (90, 90, 90)), chance.randrange(3)
    after = Image.new("RGB", (20, 10 + taller), (91, 90, 89))
    changed = chance.sample(range(200), chance.randrange(50))
    for position in changed:
        after.putpixel((position % 20, position // 20), tuple(chance.sample([90, 90, 100], 3)))

    share = pixels.share_changed(png(before), png(after))
    assert share == (len(changed) + 20 * taller) / (200 + 20 * taller)
