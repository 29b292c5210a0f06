"""The list of sessions, with search."""

import re

from aiohttp import web

from bot.console import paging
from bot.console.states import state_of
from bot.console.visit import Visit
from core.config.projects import Mode
from storage.console import search

MOST_WORDS = 6
# Quotes part words, so straight and curly ones find each other.
_WORD = re.compile(r"""[^\s"'`“”„‘’]{1,100}""")


async def listing(visit: Visit) -> web.Response:
    words = tuple(_WORD.findall(visit.field("q"))[:MOST_WORDS])
    wanted, number = (
        search.Search(words, visit.field("project"), visit.field("show")),
        visit.number("page", 1),
    )
    states = await visit.read(
        lambda tx: [state_of(tx, each) for each in search.find(tx, visit.sight, wanted, *paging.span(number))]
    )
    return await visit.page(
        "sessions.html",
        page=paging.of_rows(states, number),
        wanted=wanted,
        modes=list(Mode),
        read_through=search.MOST_READ_THROUGH,
    )
