"""The manual keeps up with the product."""

import re
import tomllib
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from bot.chat.commands.registry import SUBCOMMANDS
from bot.config import validate
from core.config.settings import Settings
from core.tools.registry import TOOLS
from tests import reference

TOP = Path(__file__).parent.parent
PAGES = {page: page.read_text() for page in [TOP / "README.md", *sorted((TOP / "docs").glob("*.md"))]}


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from keys_of(field.annotation)
    for argument in get_args(annotation):
        yield from keys_of(argument)


def test_every_setting_subcommand_and_tool_is_in_it():
    manual = "\n".join(PAGES.values())

    assert [key for key in keys_of(Settings) if not re.search(rf"[`.\[]{key}[`.\]]|\b{key} =", manual)] == []
    for page, names in {"docs/slack.md": SUBCOMMANDS, "docs/tools.md": TOOLS}.items():
        missing = [name for name in names if not re.search(rf"`{name}[` ]", PAGES[TOP / page])]
        assert not missing, f"Add {', '.join(missing)} to {page}."


def test_the_settings_reference_is_current_and_describes_every_key():
    assert [name for name, field in reference.fields() if not field.description] == []
    assert PAGES[reference.PAGE] == reference.reference(), "run .venv/bin/python -m tests.reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_examples_load_and_its_links_lead_somewhere(page, tmp_path):
    for example in re.findall(r"```toml\n(.*?)```", PAGES[page], re.DOTALL):
        table = tomllib.loads(example)
        for project in table.get("projects", {}).values():
            project.setdefault("repo", "/srv/shop")
        assert validate(table, tmp_path, source=page.name).model_fields_set == set(table)

    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", PAGES[page]):
        linked = (page.parent / target).resolve() if target else page
        headings = re.findall(r"^#+ (.*)", PAGES.get(linked, ""), re.MULTILINE)
        assert linked.exists(), target
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]
