// The Changes page: loads folded files and more lines in place, filters the list, and remembers the layout.
import { drafts } from "./drafts.js";
import { UNREACHABLE, announce, ask, complaint, on, toast } from "./page.js";

on("click", "#diff a[data-replaces]", async (event, link) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const place = link.closest(link.dataset.replaces), file = link.closest(".diff");
  if (place.ariaBusy) return;
  place.ariaBusy = "true";
  try {
    const response = await ask(link.href);
    if (!response.ok) return toast(await complaint(response));
    const { content } = Object.assign(document.createElement("template"), { innerHTML: await response.text() });
    // The keyboard stays on the same link while there is one, so that Enter shows more again.
    const label = link.ariaLabel ?? link.textContent;
    const again = [...content.querySelectorAll("a")].find((each) => link.ariaLabel && each.ariaLabel === label);
    const focus = again ?? content.querySelector(".diff-line") ?? file.querySelector("summary");
    if (focus.tabIndex < 0) focus.tabIndex = -1;
    place.replaceWith(content);
    focus.focus({ preventScroll: true });
    announce(file, "diff:loaded");
  } catch {
    toast(UNREACHABLE);
  } finally {
    place.ariaBusy = null;
  }
});

const layout = document.getElementById("side-by-side");
if (layout) {
  layout.checked = !drafts.get("one column");
  layout.onchange = () => drafts.set("one column", layout.checked ? null : true);
}

const filter = document.getElementById("file-filter");
if (filter) {
  filter.hidden = false;
  filter.oninput = () => {
    const wanted = filter.value.trim().toLowerCase();
    for (const group of document.querySelectorAll(".file-list > ul > li")) {
      const folder = group.querySelector("p")?.textContent ?? "", rows = [...group.querySelectorAll("li")];
      for (const row of rows) row.hidden = !(folder + row.querySelector(".grow").textContent).toLowerCase().includes(wanted);
      group.hidden = rows.every((row) => row.hidden);
    }
  };
}
