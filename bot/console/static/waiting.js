// Keeps the tab's title and the first page's list true to what waits for me, and notifies me if I asked for that.
import { drafts } from "./drafts.js";
import { ask, localise, on, root, toast } from "./page.js";
import { patchChildren } from "./patching.js";

const LOOK_MS = 10000, AFTER_UPDATE_MS = 2000;
// The ids of what I know of. Tabs share it, and it is there only while I want notifications.
const KNOWN = "notified";
const section = document.getElementById("waiting"), button = document.getElementById("notify");
const canNotify = "Notification" in window && isSecureContext;
const plainTitle = document.title.slice(Number(document.querySelector("title").dataset.counted));
let timer, dueAt = Infinity, looks = Promise.resolve();

const isNotifying = () => canNotify && Notification.permission === "granted" && Boolean(drafts.get(KNOWN));
const rowsOf = (list) => [...list.querySelectorAll("li")];

async function look() {
  const response = await ask(`${root}/waiting`);
  if (response.status === 401) return count(0);
  if (!response.ok) return;
  const latest = new DOMParser().parseFromString((await response.json()).html, "text/html").getElementById("waiting");
  const rows = rowsOf(latest);
  count(rows.length);
  if (isNotifying()) notify(rows);
  if (!section) return;
  localise(latest);
  patchChildren(section, latest);
}

function count(number) {
  document.title = (number ? `(${number}) ` : "") + plainTitle;
}

function notify(rows) {
  const known = new Set(drafts.get(KNOWN));
  drafts.set(KNOWN, rows.map((row) => row.id));
  for (const row of rows.filter((each) => !known.has(each.id))) {
    const link = row.querySelector("a"), text = (selector) => row.querySelector(selector).textContent;
    if (document.hasFocus() && link.pathname === location.pathname) continue;
    const shown = new Notification(`${text(".badge")}: ${link.textContent}`, { body: text(".subject"), tag: row.id });
    shown.onclick = () => {
      window.focus();
      // A page in use may hold something unsent.
      if (section) location.assign(link.href);
      else if (link.pathname !== location.pathname) open(link.href);
    };
  }
}

// One at a time, so that a late answer never overwrites a newer one.
function lookIn(milliseconds) {
  if (performance.now() + milliseconds >= dueAt) return;
  dueAt = performance.now() + milliseconds;
  clearTimeout(timer);
  timer = setTimeout(() => {
    dueAt = Infinity;
    looks = looks.then(look).catch(() => {}).then(() => lookIn(LOOK_MS));
  }, milliseconds);
}

function label() {
  if (button) Object.assign(button, { hidden: !canNotify, textContent: isNotifying() ? "Stop notifying me" : "Notify me" });
}

on("click", "#notify", async () => {
  if (isNotifying()) drafts.set(KNOWN, null);
  else if ((await Notification.requestPermission()) === "granted") drafts.set(KNOWN, rowsOf(section).map((row) => row.id));
  else toast("This browser blocks the console's notifications. Allow them in its settings for this site.");
  label();
});

document.addEventListener("visibilitychange", () => document.hidden || lookIn(0));
document.addEventListener("console:sent", () => lookIn(0));
document.addEventListener("console:updated", () => lookIn(AFTER_UPDATE_MS));
drafts.watch(KNOWN, label);
label();
lookIn(LOOK_MS);
