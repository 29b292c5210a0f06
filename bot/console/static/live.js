// Keeps a session's page up to date, without taking away what is being read or typed.
import { UNREACHABLE, announce, ask, complaint, element, localise, on, toast } from "./page.js";
import { patchChildren, remember } from "./patching.js";

const BUSY_MS = 1000, IDLE_MS = 3000, AT_END_PX = 8, NEAR_END_PX = 160, MOST_ITEMS = 1000;
const timeline = document.querySelector("[data-follow]");
const items = document.getElementById("items");
const opened = new Set();
let pollTimer, followedTo = 0, isHolding = false, polls = Promise.resolve();

export const isLive = Boolean(timeline);

function isInView(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

export function isSelected(node) {
  return !getSelection().isCollapsed && getSelection().containsNode(node, true);
}

function isReading() {
  const field = document.activeElement.closest("#items :is(input, textarea)");
  return isSelected(items) || (field && isInView(field)) || [...opened].some((each) => each.open && isInView(each));
}

function distanceToEnd() {
  return timeline.getBoundingClientRect().bottom - innerHeight;
}

export function scrollToEnd() {
  opened.clear();
  scrollBy(0, Math.max(0, distanceToEnd()));
  followedTo = scrollY;
}

// The end also recedes when the message box grows or a picture loads. But the least scroll upwards is meant.
function isAtEnd() {
  return distanceToEnd() < (scrollY < followedTo ? AT_END_PX : NEAR_END_PX);
}

// Follows the end for someone who is watching it. For anyone else, what they see stays where it is.
export function keepingPlace(change) {
  if (!timeline) return change();
  const follows = isAtEnd() && !isReading();
  const seen = [...items.children].filter(isInView).map((item) => [item, item.getBoundingClientRect().top]);
  change();
  if (follows) return scrollToEnd();
  const [anchor, top] = seen.find(([item]) => item.isConnected) ?? [];
  if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

// The server sends only the latest events. Those before them stay as they are, under the link to earlier ones.
function updateItems(fresh) {
  const start = Number(fresh.dataset.start), stop = Number(items.dataset.stop);
  const earlier = document.getElementById("earlier"), link = fresh.querySelector("#earlier");
  const isOlder = (node) => node === earlier || Number(node.dataset?.seq) < start;
  link?.remove();
  if (start > stop) {
    const gap = element("a", { class: "button", href: link.firstElementChild.getAttribute("href") }, "Steps in between");
    fresh.prepend(element("li", { id: `gap-${stop}`, class: "pager", "data-seq": stop }, gap));
  }
  // An answer moves into its result when the checks end. While it is selected, it also stays where it was.
  const isHeld = (node) => node.matches?.(":has(.prose):not(:has(form))") && isSelected(node) && (isHolding = true);
  patchChildren(items, fresh, (node) => isOlder(node) || isHeld(node));
  items.dataset.stop = fresh.dataset.stop;
  dropOldest(earlier ?? link, start);
}

function dropOldest(earlier, start) {
  const kept = [...items.querySelectorAll(":scope > [data-seq]")];
  let dropped = 0;
  for (const item of kept.slice(0, -MOST_ITEMS)) {
    const isInUse = item.getBoundingClientRect().bottom > 0 || isSelected(item) || item.matches(":focus-within, :has([open])");
    if (isInUse || Number(item.dataset.seq) >= start) break;
    item.remove();
    dropped += 1;
  }
  if (!dropped) return;
  earlier.firstElementChild.search = `?before=${kept[dropped].dataset.seq}`;
  items.prepend(earlier);
}

// Someone else may settle a card while a reason or an answer is being typed into it.
function rescue(fields, focused) {
  const box = document.querySelector(".composer textarea");
  for (const field of fields.filter((each) => box && each.value && !each.isConnected)) {
    box.value = [box.value, field.value].filter(Boolean).join("\n");
    box.dispatchEvent(new Event("input", { bubbles: true }));
    if (field === focused) box.focus({ preventScroll: true });
    toast("That card has been settled. What you were typing is now in the message box.");
  }
}

// A form's id differs in every page, and the script makes its own.
function prepare(within) {
  for (const field of within.querySelectorAll("[data-live] [name=form_id]")) field.remove();
  localise(within);
}

function absorb(html) {
  // The head is left out, since its nonces are not this page's.
  const latest = new DOMParser().parseFromString(html.slice(html.indexOf("<main")), "text/html");
  const focused = document.activeElement;
  const fields = [...items.querySelectorAll("form:not([aria-busy]) [name=text]")];
  const refusals = [...items.querySelectorAll(".refusal")];
  prepare(latest);
  timeline.dataset.version = latest.getElementById("timeline").dataset.version;
  keepingPlace(() => {
    for (const region of document.querySelectorAll("[data-live]")) {
      const fresh = latest.getElementById(region.id)?.cloneNode(true);
      if (region === items) updateItems(fresh);
      else if (fresh) patchChildren(region, fresh);
    }
    if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
    announce(document, "console:updated", { latest });
  });
  for (const refusal of refusals) if (!refusal.isConnected) toast(refusal.textContent);
  rescue(fields, focused);
}

async function refresh() {
  const response = await ask(`${timeline.dataset.follow}?version=${timeline.dataset.version}`);
  if (!response.ok) return complaint(response);
  if (response.status === 200) absorb(await response.text());
  return "";
}

// One at a time, so that a late answer never overwrites a newer one.
export function poll() {
  if (!timeline) return polls;
  return (polls = polls.then(async () => {
    const trouble = document.hidden ? "" : await refresh().catch(() => `${UNREACHABLE} Trying again…`);
    Object.assign(document.getElementById("offline") ?? {}, { textContent: trouble, hidden: !trouble });
    clearTimeout(pollTimer);
    pollTimer = setTimeout(poll, document.getElementById("working") ? BUSY_MS : IDLE_MS);
  }));
}

if (timeline) {
  prepare(document);
  document.querySelectorAll("[data-live] [id]").forEach(remember);
  on("click", "#items summary", (_, summary) => opened.add(summary.parentElement));
  document.addEventListener("visibilitychange", poll);
  document.addEventListener("selectionchange", () => {
    if (!(isHolding && getSelection().isCollapsed)) return;
    isHolding = false;
    timeline.dataset.version = "";
    poll();
  });
  if (!location.hash) scrollToEnd();
  poll();
}
