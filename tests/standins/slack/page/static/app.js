// Follows the server's screen, and sends it what the person does.

import { $, draw } from "./draw.js";

const address = new URLSearchParams(location.search);
const place = { user: "UALICE", channel: address.get("channel") ?? "CGENERAL", thread: address.get("thread"), home: false };
let screen, polling, offeredDraft = "", noticeTimer;
let beforeCommand = null; // what was there before a slash command, whose thread the bot has yet to start

async function follow() {
  polling?.abort();
  const { signal } = (polling = new AbortController());
  let after = "";
  while (!signal.aborted) {
    try {
      const query = new URLSearchParams({ user: place.user, channel: place.channel, after });
      screen = await (await fetch(`/page/screen?${query}`, { signal })).json();
    } catch {
      if (signal.aborted) return;
      $("#offline").hidden = false;
      after = "";
      await new Promise((resume) => setTimeout(resume, 1000));
      continue;
    }
    $("#offline").hidden = true;
    after = screen.revision;
    show();
  }
}

function show() {
  const started = screen.messages.find((m) => m.bot && !m.thread && !m.ephemeral && beforeCommand?.has(m.ts) === false);
  if (started) [place.thread, beforeCommand] = [started.ts, null];
  const composer = $("#channel textarea");
  if (screen.draft !== offeredDraft && ["", offeredDraft].includes(composer.value)) composer.value = screen.draft;
  offeredDraft = screen.draft;
  draw(screen, place);
}

function go(changes) {
  Object.assign(place, changes);
  beforeCommand = null;
  follow();
  if (place.home) act("open_home");
}

async function act(action, details = {}) {
  const body = JSON.stringify({ user: place.user, channel: place.channel, ...details });
  const result = await fetch(`/page/do/${action}`, { method: "POST", body })
    .then((reply) => reply.json())
    .catch(() => ({ problem: "The stand-in did not answer." }));
  if (result.problem) notify(result.problem);
  return result;
}

function notify(problem) {
  if ($("#modal").open) return ($("#modal footer .error").textContent = problem);
  Object.assign($("#notice"), { textContent: problem, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("#notice").hidden = true), 5000);
}

async function send(form) {
  const box = $("textarea", form), text = box.value.trim(), inThread = Boolean(form.closest("#thread"));
  if (!text) return;
  box.value = "";
  const before = new Set(screen.messages.map((message) => message.ts));
  const result = await act("say", { text, thread: inThread ? place.thread : null });
  if (result.problem) box.value ||= text;
  beforeCommand = result.command ? before : null;
  place.thread = result.thread ?? place.thread;
  show();
  const list = form.parentElement.querySelector(".messages");
  list.scrollTop = list.scrollHeight;
}

function valueOf(control) {
  if (!control.matches("fieldset")) return control.value;
  return [...control.querySelectorAll(":checked")].map((box) => box.value);
}

function operate(control) {
  if (control.dataset.confirm && !confirm(control.dataset.confirm)) return;
  const { surface } = control.closest("[data-surface]").dataset, { block } = control.closest("[data-block]").dataset;
  act("operate", { surface, block, action: control.dataset.action, value: valueOf(control) });
}

for (const form of document.querySelectorAll(".composer")) {
  form.onsubmit = (event) => (event.preventDefault(), send(form));
  $("textarea", form).onkeydown = (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) form.onsubmit(event);
  };
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("button[data-action]")) operate(target);
  if (target.matches("[data-channel]")) go({ channel: target.dataset.channel, thread: null, home: false });
  if (target.matches(".open-thread")) go({ thread: target.closest(".message").dataset.surface });
});

document.addEventListener("change", ({ target }) => {
  const control = target.closest("select[data-action], fieldset[data-action]");
  if (control && !control.closest(".input") && valueOf(control) !== "") operate(control);
});

$("#person").onchange = ({ target }) => {
  const inDirectMessages = screen.channels.find(({ id }) => id === place.channel)?.direct;
  go({ user: target.value, ...(inDirectMessages && { channel: "CGENERAL", thread: null }) });
};
$("#home-tab").onclick = () => go({ home: true });
$("#close-thread").onclick = () => go({ thread: null });
$("#stop-session").onclick = () => act("stop", { thread: place.thread });
$("#modal-close").onclick = $("#modal").oncancel = () => act("close", { surface: screen.modal.id });
$("#modal form").onsubmit = (event) => {
  event.preventDefault();
  $("#modal footer .error").textContent = "";
  const controls = [...$("#modal").querySelectorAll(".input [data-action]")];
  const values = controls.map((control) => [control.closest("[data-block]").dataset.block, valueOf(control)]);
  act("submit", { surface: screen.modal.id, values: Object.fromEntries(values) });
};

follow();
