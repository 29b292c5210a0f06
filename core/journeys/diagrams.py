"""Finds the Mermaid blocks in an answer, and has them drawn in a sandbox with no network."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import anyio
from anyio.lowlevel import RunVar
from markdown_it import MarkdownIt

from core.config.journeys import BrowserSettings
from core.errors import ConfigError
from core.journeys import launch
from core.journeys.launch import RunnerOutput, run_runner
from core.sandbox.launcher import Host
from core.sandbox.processes import Bounds, Process
from core.screen.masking import mask

MOST_DIAGRAMS = 5
LONGEST_SOURCE = 20_000
DRAW_SECONDS = 60
MOST_AT_ONCE = 2
_turns: RunVar[anyio.Semaphore] = RunVar("drawings")


SAMPLE = "graph LR\na --> b"


@dataclass(frozen=True)
class MermaidBlock:
    lines: tuple[int, int]
    source: str


def mermaid_blocks(answer: str) -> list[MermaidBlock]:
    """Masked, because nothing can take a secret out of the picture."""
    return [
        MermaidBlock((token.map[0], token.map[1]), mask(token.content))
        for token in MarkdownIt().parse(answer)
        if token.type == "fence" and token.map and token.info.lower().split()[:1] == ["mermaid"]
        if len(token.content) <= LONGEST_SOURCE
    ][:MOST_DIAGRAMS]


async def draw(host: Host, browser: BrowserSettings, sources: Sequence[str]) -> RunnerOutput:
    """Each picture is named by its source's position. One that Mermaid can't draw is left out."""
    chromium = await asyncio.to_thread(launch.find_chromium, browser)
    task = {"chromium": str(chromium), "script": str(browser.mermaid), "diagrams": sources}
    needs = [launch.files_of(chromium), *filter(None, [browser.mermaid])]
    _turns.set(turns := _turns.get(anyio.Semaphore(MOST_AT_ONCE)))
    async with turns:
        return await run_runner(host, task, needs, None, Process(Bounds(DRAW_SECONDS)))


async def try_browser(host: Host, browser: BrowserSettings) -> str:
    """For `doctor`: starts the browser as a run would."""
    findings = await draw(host, browser, [SAMPLE] if browser.mermaid else [])
    if findings.problem:
        raise ConfigError(findings.problem)
    if not browser.mermaid:
        return "Chromium works; diagrams stay code until browser.mermaid is set"
    if not findings.pictures:
        raise ConfigError(f"{browser.mermaid} draws nothing. browser.mermaid must name mermaid.min.js.")
    return "Chromium works" + (
        ", and draws diagrams" if host.sandbox.confined else "; diagrams need a sandbox"
    )
