"""The templates, in which every value is masked and escaped."""

import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from bot.chat.attachments import MOST_FILES
from bot.chat.platform import LARGEST_DOWNLOAD
from bot.chat.present import wording
from bot.chat.text import reveal
from bot.console import markdown, paging
from bot.console.message_html import time_element
from core.artifacts.media import size_in_words
from core.screen.masking import mask
from core.text import counted

FOLDER = Path(__file__).parent
_TAGS = {
    ".css": Markup('<link rel="stylesheet" nonce="{}" href="{}">'),
    ".js": Markup('<script type="module" nonce="{}" src="{}"></script>'),
}


def render(template: str, shown: Mapping[str, object]) -> str:
    return _environment().get_template(template).render(shown)


@cache
def assets() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in sorted((FOLDER / "static").iterdir())}


@cache
def edition() -> str:
    """In each asset's path, where a module's relative imports inherit it."""
    return hashlib.sha256(b"".join(assets().values())).hexdigest()[:10]


@pass_context
def _asset_tags(page: Context, *names: str) -> Markup:
    folder = f"{page['root']}/static/{edition()}/"
    return Markup("\n").join(_TAGS[Path(name).suffix].format(page["nonce"], folder + name) for name in names)


@cache
def _environment() -> Environment:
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
        covered=wording.covered,
        ending=paging.ending,
        excerpt=paging.excerpt,
        markdown=markdown.as_html,
        moment=time_element,
        money=wording.money,
        reveal=reveal,
        size=size_in_words,
    )
    environment.tests["web_address"] = markdown.is_web_address
    environment.globals.update(assets=_asset_tags, edition=edition())
    environment.globals.update(most_files=MOST_FILES, largest_file=LARGEST_DOWNLOAD)
    return environment


def _masked(value: object) -> object:
    return mask(value) if isinstance(value, str) and not isinstance(value, Markup) else value
