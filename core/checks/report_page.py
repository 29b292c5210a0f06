"""The evidence for a verdict, as one HTML file that runs nothing and fetches nothing."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from core.checks import wording
from core.checks.running.attempts import Attempt
from core.screen.masking import mask, mask_json
from core.sessions.verbs.changed_tests import side_by_side
from core.sessions.verdict_wording import unconfirmed
from core.sessions.verdicts import Report, Verdict
from core.text import without_middle
from storage.projects.checks import StoredLog

LONGEST_LOG = 100_000
MOST_TESTS = 500
CUT = "Cut here. The result's Log button has the rest."


@dataclass(frozen=True)
class Exhibits:
    project: str
    title: str
    base: str
    report: Report
    logs: Mapping[str, StoredLog]
    """By the check's name."""
    pictures: Mapping[str, bytes]
    """By their artifacts' ids."""
    diff: str


def render(exhibits: Exhibits) -> str:
    # Not the finished page, in which escapes would hide a secret and a picture could pass for one.
    report = Report.model_validate(mask_json(exhibits.report.model_dump(mode="json")))
    exhibits = replace(exhibits, title=mask(exhibits.title), report=report, diff=mask(exhibits.diff))
    tallies = {
        name: Attempt.model_validate(mask_json(each.result)).tally for name, each in exhibits.logs.items()
    }
    return _template().render(
        vars(exhibits),
        figures=wording.figures,
        shown=wording.shown(exhibits.report),
        side_by_side=side_by_side,
        logs={name: without_middle(mask(each.log), LONGEST_LOG, CUT) for name, each in exhibits.logs.items()},
        tests={name: list(tally.cases.values()) for name, tally in tallies.items() if tally},
        most_tests=MOST_TESTS,
        pictures={blob: b64encode(png).decode() for blob, png in exhibits.pictures.items()},
    )


def _under(html: Markup, report: Report) -> Markup:
    return html if report.verdict is Verdict.PASSED else Markup(unconfirmed(str(html)))


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["under"] = _under
    return environment.from_string(files(__package__).joinpath("report_page.html").read_text("utf-8"))
