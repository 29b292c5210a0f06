"""Draws Mermaid diagrams. With none to draw, it shows that the browser starts."""

from pathlib import Path
from typing import Any

from core.journeys.runner.notes import Notes, Obstacle

_PAGE = (
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    "<div id=paper style='display: inline-block; padding: 16px; background: white'></div>"
)
_DRAW = """async ([id, source]) => {
    mermaid.initialize({startOnLoad: false, securityLevel: "strict", suppressErrorRendering: true});
    const paper = document.getElementById("paper");
    paper.innerHTML = (await mermaid.render(id, source)).svg;
    const svg = paper.firstElementChild, {width, height} = svg.viewBox.baseVal;
    const scale = Math.min(1, 2000 / Math.max(width, height));
    if (width) Object.assign(svg.style, {width: `${width * scale}px`, height: `${height * scale}px`});
}"""


def draw(task: dict[str, Any], notes: Notes) -> None:
    from playwright.sync_api import Error

    from core.journeys.runner.browser import first_line, opened

    with opened(task["chromium"], scale=2) as page:
        try:
            if task["diagrams"]:
                page.add_script_tag(content=Path(task["script"]).read_text(encoding="utf-8"))
                page.set_content(_PAGE)
        except (OSError, ValueError, Error):
            raise Obstacle("browser.mermaid must name a readable mermaid.min.js.") from None
        for number, source in enumerate(task["diagrams"]):
            try:
                page.evaluate(_DRAW, [f"diagram{number}", source])
                notes.add_picture(str(number), page.locator("#paper").screenshot())
            except Error as error:
                notes.complain(first_line(error))
