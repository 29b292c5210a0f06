import re

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.config.forge import Forge
from core.forges.address import locate
from core.forges.api import Api, ForgeError
from core.forges.bodies import build_body
from core.forges.inert import inert


@pytest.mark.parametrize(
    ("url", "kind", "api_url", "repo"),
    [
        ("https://github.com/acme/shop.git", "github", "https://api.github.com", "acme/shop"),
        ("git@git.acme.io:acme/shop", "github", "https://git.acme.io/api/v3", "acme/shop"),
        ("ssh://git@lab.io:2222/a/b/shop.git", "gitlab", "https://lab.io/api/v4", "a/b/shop"),
        ("http://me:pw@tea.io:3000/git/acme/shop/", "gitea", "http://tea.io:3000/git/api/v1", "acme/shop"),
    ],
)
def test_the_api_is_derived_from_the_git_address(url, kind, api_url, repo):
    address = locate("shop", url, Forge(kind=kind))
    assert (address.api_url, address.repo) == (api_url, repo)


@given(st.lists(st.sampled_from(["@all", "/merge", "\n", "\r", " ", "*", "(", "> ", "<!--"])).map("".join))
def test_prose_neither_pings_nor_commands(text):
    assert not re.search(r"(?m)(?<!\w)@\w|^\s*/\w", inert(text))


def test_code_and_addresses_stay_as_they_are():
    text = "`@property` me@example.com https://example.com/@me\n```\n@cache\n/usr/bin\n```"
    assert inert(text) == text
    assert inert("```\n@cache") == "```\n@cache\n```"


def test_an_update_replaces_the_evidence_and_keeps_what_people_wrote():
    first = build_body("It works.", askers=["Alice"], evidence="Checks failed")
    edited = f"Above.\n{first.replace('It works.', 'It works well.')}\nBelow."
    updated = build_body("Other words.", evidence="Checks passed", existing=edited)

    shown = re.sub("<!--.*?-->", "", updated).split()
    assert (
        " ".join(shown)
        == "Above. Checks passed It works well. --- Requested by Alice. Written by Threadsmith. Below."
    )


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"message": "Failed", "errors": [{"field": "head", "code": "invalid"}]}, "Failed; head invalid"),
        ({"errors": [{"code": "custom", "message": "No commits between"}]}, "No commits between"),
        ({"message": {"title": ["is too long"]}}, "title is too long"),
        ({"message": ["One exists"]}, "One exists"),
        ("<html>", "no reason given"),
    ],
)
async def test_a_refusal_gives_the_forges_reason(answer, reason):
    async def token():
        return "token"

    transport = httpx2.MockTransport(lambda _: httpx2.Response(422, json=answer))
    async with httpx2.AsyncClient(transport=transport) as http:
        with pytest.raises(ForgeError, match=f"HTTP 422: {reason}"):
            await Api(lambda: http, "http://127.0.0.1", token, "the token", {}).send(dict, "POST", "/pulls")
