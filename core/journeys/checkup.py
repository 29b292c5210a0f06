"""For `doctor`: starts the browser as a run would."""

from core.config.journeys import BrowserSettings
from core.errors import ConfigError
from core.journeys.diagrams import draw
from core.sandbox.launcher import Host

SAMPLE = "graph LR\na --> b"


async def try_browser(host: Host, browser: BrowserSettings) -> str:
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
