// The panel beside a diff: keeps it up to date, and shows each of its comments under its lines too.
import { lineOf, markCommented } from "./comments.js";
import { refuse } from "./forms.js";
import { ask, element, localise, on, toast } from "./page.js";

const POLL_MS = 2000;
const panel = document.getElementById("review");
const byId = (id, within = document) => within.getElementById(id);

// `isOurs`: we have just changed a comment, which is no event, so the version says nothing.
let asked = 0;
async function refresh(isOurs) {
  const turn = isOurs ? ++asked : asked;
  const response = await ask(panel.dataset.refresh + (isOurs ? "" : `&version=${byId("standing").dataset.version}`));
  if (response.status !== 200) return;
  const latest = new DOMParser().parseFromString(await response.text(), "text/html");
  if (turn !== asked) return;
  const standing = byId("standing", latest), shown = byId("standing");
  if (standing.hasAttribute("data-reload") && !document.querySelector(".editor")) return location.assign(location.pathname);
  document.querySelector("#headline .badge").replaceWith(latest.querySelector("#headline .badge"));
  // Replacing the same words would take the focus away, and have them read out again.
  if (standing.textContent !== shown.textContent || valuesIn(standing) !== valuesIn(shown)) shown.replaceChildren(...standing.childNodes);
  shown.dataset.version = standing.dataset.version;
  localise(shown);
  if (byId("comments")) takeComments([...byId("comments", latest).children]);
}

function valuesIn(standing) {
  return [...standing.querySelectorAll("button")].map((button) => button.value).join();
}

// A card whose words are the same stays, with whatever is being typed into it.
function takeComments(latest) {
  const keyOf = (card) => `${card.dataset.comment} ${card.querySelector(".words").textContent}`;
  const wanted = new Set(latest.map(keyOf)), list = byId("comments");
  for (const card of document.querySelectorAll(".comment")) if (!wanted.has(keyOf(card))) card.remove();
  latest.forEach((card, at) => {
    if (list.children[at]?.dataset.comment !== card.dataset.comment) list.insertBefore(card, list.children[at] ?? null);
  });
  showUnderLines();
}

function showUnderLines() {
  const cards = [...document.querySelectorAll("#comments > .comment")];
  for (const card of cards) {
    const { comment, file, side, last } = card.dataset, line = last && lineOf(file, side, last);
    card.classList.toggle("in-diff", Boolean(line));
    if (!line || line.querySelector(`[data-comment="${comment}"]`)) continue;
    const copy = element("div", { class: "comment" }, ...card.cloneNode(true).childNodes);
    Object.assign(copy.dataset, card.dataset);
    copy.querySelector(".place a").remove();
    copy.querySelector(".tools").append(element("button", { type: "button", class: "plain finish" }, "Finish review"));
    line.append(copy);
  }
  markCommented();
  const send = byId("send-review");
  send?.classList.toggle("primary", cards.length > 0);
  if (send) send.textContent = cards.length ? `Send review (${cards.length})` : "Send review";
  if (send) byId("how-to-comment").hidden = cards.length > 0 || !byId("diff");
}

async function keepUp() {
  if (!document.hidden) await refresh(false).catch(() => {});
  setTimeout(keepUp, POLL_MS);
}

if (panel) {
  showUnderLines();
  document.addEventListener("diff:loaded", showUnderLines);
  setTimeout(keepUp, POLL_MS);

  on("console:sent", ".comment form, .editor form", async (event, form) => {
    event.preventDefault();
    const next = form.closest(".diff")?.querySelector(".add-comment") ?? byId("send-review");
    form.closest("details:not(.diff)")?.removeAttribute("open");
    await refresh(true).catch(() => toast("That is saved, but the page couldn't be updated. Reload it."));
    if (document.activeElement === document.body) next.focus({ preventScroll: true });
  });

  // The review would go without these words. Heard on the form, and so before it is sent.
  byId("send-review")?.form.addEventListener("submit", (event) => {
    const begun = [...document.querySelectorAll(".editor textarea, .comment details[open] textarea")]
      .find((field) => field.value.trim() !== field.defaultValue.trim());
    if (!begun) return;
    event.preventDefault();
    event.stopPropagation();
    begun.closest(".diff")?.setAttribute("open", "");
    begun.focus();
    refuse(begun.form, "The review wasn't sent, since these words aren't in it yet. Add them or take them out, and send it again.");
  });

  on("click", ".comment .finish", () => {
    const { form } = byId("send-review");
    form.elements.text.focus({ preventScroll: true });
    form.scrollIntoView({ block: "center" });
  });

  on("click", "a[data-place]", (event, link) => {
    const { place, side, line: number } = link.dataset, line = lineOf(place, side, number);
    if (!line || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    line.closest(".diff").open = true;
    line.tabIndex = -1;
    line.focus({ preventScroll: true });
    line.scrollIntoView({ block: "center" });
  });
}
