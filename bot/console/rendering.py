"""The templates, in which every value is masked and escaped."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from markupsafe import Markup

from bot.chat.masking import mask
from bot.chat.present import wording
from bot.chat.text import reveal
from bot.console import notes, paging, prose
from core.artifacts.media import size_in_words
from core.checks.wording import figures
from core.checks.wording import shown as shown_by
from core.sessions.verbs.changed_tests import CHOICE, side_by_side
from core.sessions.verdict_wording import unconfirmed
from core.sessions.verdicts import ChangedTest, Report, Verdict
from core.text import counted

if TYPE_CHECKING:
    from jinja2 import Environment

FOLDER = Path(__file__).parent


def render(template: str, shown: Mapping[str, object]) -> str:
    return _environment().get_template(template).render(shown)


@cache
def assets() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in sorted((FOLDER / "static").iterdir())}


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        finalize=_masked,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        counted=counted,
        covered=notes.covered,
        excerpt=paging.excerpt,
        figures=figures,
        markdown=prose.as_html,
        moment=_moment,
        money=wording.money,
        reveal=reveal,
        size=size_in_words,
        shown=shown_by,
        side_by_side=_side_by_side,
        spent=wording.spent,
        under=_under,
    )
    environment.tests["web_address"] = prose.is_web_address
    environment.globals["edition"] = hashlib.sha256(b"".join(assets().values())).hexdigest()[:10]
    environment.globals["choice"] = CHOICE
    return environment


def _masked(value: object) -> object:
    return mask(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _side_by_side(test: ChangedTest) -> list[str]:
    """Masked whole, because a key spans lines."""
    return [mask(side) for side in side_by_side(test)]


def _under(html: Markup, report: Report | None) -> Markup:
    """For all that a result shows."""
    return Markup(unconfirmed(str(html))) if report and report.verdict is not Verdict.PASSED else html


def _moment(at: float) -> Markup:
    """The script puts it in the reader's time zone."""
    when = datetime.fromtimestamp(at, UTC)
    return Markup('<time datetime="{}">{}</time>').format(f"{when:%FT%TZ}", f"{when:%d %b %H:%M} UTC")
