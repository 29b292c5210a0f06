// Fills the timeline's slots with the reply that is being written, and with what commands have printed so far.
// None of them is a live region: a screen reader reads them when asked, and is not flooded.
import { isSelected, keepingPlace, poll } from "./live.js";
import { ask, on } from "./page.js";
import { patchChildren } from "./patching.js";

const FLOWING_MS = 200, QUIET_MS = 700, QUIET_AFTER_MS = 3000, SLOW_MS = 3000, AT_END_PX = 8;
const SLOTS = "#items .slot";
const address = document.querySelector("[data-stream]")?.dataset.stream;
const scrolledBack = new WeakSet(), shownToEnd = new WeakSet();
let version = "", contents = [], changedAt = 0, isWatching = false;

const slots = () => [...document.querySelectorAll(SLOTS)];
const boxes = (within) => [...within.querySelectorAll("pre.output")];
const isAtEnd = (box) => !scrolledBack.has(box);
const isBeingRead = (slot) => isSelected(slot) || slot.matches(":focus-within") || !boxes(slot).every(isAtEnd);

function texts(within) {
  const walker = document.createTreeWalker(within, NodeFilter.SHOW_TEXT), found = [];
  while (walker.nextNode()) if (walker.currentNode.data.trim()) found.push(walker.currentNode);
  return found;
}

// Text that only grows keeps its selection and its place. Any other change to what is being read waits.
function wouldDisturb(slot, fresh) {
  const next = texts(fresh);
  const isRead = (text) => isSelected(text) || boxes(slot).some((box) => box.contains(text) && !isAtEnd(box));
  return texts(slot).some((text, at) => isRead(text) && !next[at]?.data.startsWith(text.data));
}

function fill() {
  for (const fresh of contents) {
    const slot = document.getElementById(fresh.id);
    if (!slot?.matches("[data-own]") || slot.innerHTML === fresh.innerHTML) continue;
    // A draft that was given up goes, whoever is reading it.
    const isGivenUp = slot.id.startsWith("draft-") && !fresh.firstChild;
    if (!isGivenUp && wouldDisturb(slot, fresh)) continue;
    keepingPlace(() => patchChildren(slot, fresh.cloneNode(true)));
    for (const box of boxes(slot)) if (isAtEnd(box) && !isSelected(box)) box.scrollTop = box.scrollHeight;
  }
}

async function look() {
  const response = await ask(`${address}?version=${version}`);
  if (!response.ok) throw new Error(response.statusText);
  if (response.status === 200) {
    const latest = await response.json();
    contents = [...new DOMParser().parseFromString(latest.html, "text/html").body.children];
    [version, changedAt] = [latest.version, Date.now()];
    if (contents.some((fresh) => !document.getElementById(fresh.id))) await poll();
  }
  fill();
}

async function watch() {
  if (isWatching) return;
  isWatching = true;
  while (!document.hidden && document.querySelector("#other-output:not(.over)")) {
    const began = Date.now();
    const isWell = await look().then(() => true, () => false);
    const usual = isWell && document.getElementById("working") ? QUIET_MS : SLOW_MS;
    const pause = isWell && Date.now() - changedAt < QUIET_AFTER_MS ? FLOWING_MS : usual;
    // A busy service is asked less often.
    await new Promise((resume) => setTimeout(resume, Math.max(pause, Math.min(Date.now() - began, SLOW_MS))));
  }
  [version, contents, isWatching] = ["", [], false];
}

// A slot that is being read outlasts its reply or its command, until the reader lets go of it.
function holdWhatIsRead() {
  for (const slot of slots().filter((each) => each.matches("[data-own]"))) {
    const isHeld = slot.toggleAttribute("data-added", isBeingRead(slot));
    if (!isHeld && slot.matches(".over")) keepingPlace(() => slot.remove());
  }
}

function noteScrolling({ target: box }) {
  if (!box.matches?.("pre.output")) return;
  if (box.scrollHeight - box.scrollTop - box.clientHeight < AT_END_PX) scrolledBack.delete(box);
  else scrolledBack.add(box);
  holdWhatIsRead();
}

function afterUpdate({ detail: { latest } }) {
  for (const slot of slots()) slot.classList.toggle("over", !latest.getElementById(slot.id));
  // The server no longer sends these, so their badge would never change.
  for (const badge of document.querySelectorAll("#items .call .badge.busy")) {
    if (!latest.getElementById(badge.closest("li").id)) Object.assign(badge, { className: "badge warn", textContent: "Ends later" });
  }
  holdWhatIsRead();
  showEnds();
  watch();
}

// Of commands that were stopped.
function showEnds() {
  for (const box of document.querySelectorAll(`${SLOTS}:not([data-own]) pre.output`)) {
    if (!shownToEnd.has(box)) box.scrollTop = box.scrollHeight;
    shownToEnd.add(box);
  }
}

showEnds();
if (address) {
  document.addEventListener("console:updated", afterUpdate);
  document.addEventListener("visibilitychange", watch);
  document.addEventListener("selectionchange", holdWhatIsRead);
  document.addEventListener("scroll", noteScrolling, true);
  for (const type of ["focusin", "focusout"]) on(type, SLOTS, () => setTimeout(holdWhatIsRead));
  watch();
}
