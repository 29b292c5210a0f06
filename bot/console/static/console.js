// Every page works without this. It keeps the timeline live, and sends forms without losing what was typed.
import { drafts } from "./drafts.js";
import { UNREACHABLE, announce, ask, complaint, localise, toast } from "./page.js";

const BUSY_MS = 1000, IDLE_MS = 3000, NEAR_END_PX = 160;
const KEPT_ANSWER = "answer";
const timeline = document.querySelector("[data-follow]");
// What the server last sent for each part, since the reader's copy changes as they open and type.
const sent = new WeakMap();
let pollTimer;

function showAnswer(html) {
  const box = document.getElementById("answer");
  if (!box) return;
  document.getElementById("answer-body").innerHTML = html ?? "";
  box.hidden = !html;
  localise(box);
}

function pairs(old, fresh, selector) {
  const successors = fresh.querySelectorAll(selector);
  return [...old.querySelectorAll(selector)].map((each, at) => [each, successors[at]]).filter(([, next]) => next);
}

function replace(old, fresh) {
  const focused = document.activeElement;
  for (const [was, now] of pairs(old, fresh, "details")) now.open = was.open;
  for (const [was, now] of pairs(old, fresh, "input:not([type=hidden])")) now.replaceWith(was);
  old.replaceWith(fresh);
  if (fresh.contains(focused)) focused.focus({ preventScroll: true });
}

function update(region, latest) {
  const parts = [...latest.children], ids = new Set(parts.map((part) => part.id));
  for (const part of [...region.children]) if (!ids.has(part.id)) part.remove();
  let previous = null;
  for (const part of parts) {
    const old = document.getElementById(part.id);
    if (old && sent.get(old) === part.outerHTML) {
      previous = old;
      continue;
    }
    sent.set(part, part.outerHTML);
    localise(part);
    if (old) replace(old, part);
    else if (previous) previous.after(part);
    else region.prepend(part);
    previous = part;
  }
}

function distanceToEnd() {
  return timeline.getBoundingClientRect().bottom - innerHeight;
}

function scrollToEnd() {
  scrollBy(0, Math.max(0, distanceToEnd()));
}

function absorb(html) {
  const latest = new DOMParser().parseFromString(html.slice(html.indexOf("<main>")), "text/html");
  const version = latest.getElementById("timeline").dataset.version;
  const wasAtEnd = distanceToEnd() < NEAR_END_PX;
  timeline.dataset.version = version;
  for (const region of document.querySelectorAll("[data-live]")) update(region, latest.getElementById(region.id));
  announce(document, "console:updated", { latest });
  if (wasAtEnd) scrollToEnd();
}

// One at a time, so that a late answer never overwrites a newer one.
let polls = Promise.resolve();
function poll() {
  polls = polls.then(async () => {
    const trouble = document.hidden ? "" : await refresh().catch(() => `${UNREACHABLE} Trying again…`);
    Object.assign(document.getElementById("offline") ?? {}, { textContent: trouble, hidden: !trouble });
    clearTimeout(pollTimer);
    pollTimer = setTimeout(poll, document.getElementById("working") ? BUSY_MS : IDLE_MS);
  });
}

async function refresh() {
  const response = await ask(`${timeline.dataset.follow}?version=${timeline.dataset.version}`);
  if (!response.ok) return complaint(response);
  if (response.status === 200) absorb(await response.text());
  return "";
}

async function send(form, button) {
  const typed = form.querySelector("textarea"), text = typed?.value;
  const response = await ask(form.getAttribute("action"), { method: "POST", body: new URLSearchParams(new FormData(form, button)) });
  if (!response.ok) return toast(await complaint(response));
  const outcome = await response.json();
  if (typed?.value.startsWith(text)) typed.value = typed.value.slice(text.length);
  if (form.matches(".account")) drafts.clear();
  if (!announce(form, "console:sent", outcome)) return;
  if (!timeline || outcome.location !== location.pathname) {
    if (outcome.answer) sessionStorage.setItem(KEPT_ANSWER, outcome.answer);
    return location.assign(outcome.location);
  }
  toast();
  showAnswer(outcome.answer);
  scrollToEnd();
  poll();
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (!("scripted" in form.dataset)) return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy") || (button?.dataset.confirm && !confirm(button.dataset.confirm))) return;
  form.setAttribute("aria-busy", "true");
  await send(form, button).catch(() => toast(`${UNREACHABLE} Check whether that arrived before you send it again.`));
  form.removeAttribute("aria-busy");
});

document.addEventListener("keydown", (event) => {
  const isSend = event.key === "Enter" && (event.ctrlKey || event.metaKey);
  if (isSend && event.target.matches("textarea")) event.target.form.requestSubmit();
});

document.addEventListener("change", (event) => {
  if (event.target.matches(".filters select")) event.target.form.requestSubmit();
});

for (const part of document.querySelectorAll("[data-live] > *")) sent.set(part, part.outerHTML);
localise(document);
showAnswer(sessionStorage.getItem(KEPT_ANSWER));
sessionStorage.removeItem(KEPT_ANSWER);
document.querySelector("#answer > .line button")?.addEventListener("click", () => showAnswer());
if (timeline) {
  if (!location.hash) scrollToEnd();
  document.addEventListener("visibilitychange", poll);
  poll();
}
