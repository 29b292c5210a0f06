// Sends forms without leaving the page, so that a refusal loses nothing, and keeps their drafts.
import { drafts } from "./drafts.js";
import { isLive, poll, scrollToEnd } from "./live.js";
import { UNREACHABLE, announce, ask, complaint, element, localise, on, toast } from "./page.js";

const KEPT_ANSWER = "answer", UPLOAD_MS = 600000;

function showAnswer(html) {
  const box = document.getElementById("answer");
  if (!box) return;
  document.getElementById("answer-body").innerHTML = html ?? "";
  box.hidden = !html;
  localise(box);
}

// Says why, in the form itself if there is something in it to put right. With no reason, takes that away.
export function refuse(form, reason) {
  form.querySelector(".refusal")?.remove();
  if (!(reason && form.checkVisibility() && form.querySelector("textarea, select, input:not([type=hidden])"))) return toast(reason);
  const refusal = element("p", { class: "refusal", role: "alert", "data-added": true }, reason);
  form.append(refusal);
  refusal.scrollIntoView({ block: "nearest" });
}

// The server acts once on the same id with the same fields. An id lasts, over reloads too, until it is answered.
const ids = new Map();
function idOf(action) {
  const random = () => crypto.getRandomValues(new Uint32Array(4)).join("");
  ids.set(action, ids.get(action) ?? drafts.get(`sending ${action}`) ?? random());
  drafts.set(`sending ${action}`, ids.get(action));
  return ids.get(action);
}

function post(form, button, action) {
  const fields = new FormData(form, button);
  fields.set("form_id", idOf(action));
  // Pressing an option is meant in place of the words that were begun beside it.
  if (form.querySelector(".asking") && button?.matches(".actions > button")) fields.delete("text");
  if (form.enctype !== "multipart/form-data") return ask(action, { method: "POST", body: new URLSearchParams(fields) });
  return ask(action, { method: "POST", body: fields, signal: AbortSignal.timeout(UPLOAD_MS) });
}

// True if the page is being left.
async function send(form, button) {
  const action = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const written = [...form.querySelectorAll("textarea, [data-draft], .asking input")].map((field) => [field, field.value]);
  const response = await post(form, button, action);
  const outcome = response.ok ? await response.json() : await complaint(response);
  if (response.status < 500) {
    ids.delete(action);
    drafts.set(`sending ${action}`, null);
  }
  if (!response.ok) return refuse(form, outcome);
  for (const [field, text] of written) {
    // More may have been typed meanwhile.
    if (field.value === text) field.value = defaultOf(field);
    else if (field.value.startsWith(text)) field.value = field.value.slice(text.length);
    keepDraft(field);
  }
  if (form.matches(".account")) drafts.clear();
  if (!announce(form, "console:sent", outcome)) return;
  if (!isLive || outcome.location !== location.pathname) {
    if (outcome.answer) sessionStorage.setItem(KEPT_ANSWER, outcome.answer);
    location.assign(outcome.location);
    return !outcome.location.includes("#");
  }
  showAnswer(outcome.answer);
  scrollToEnd();
  poll();
}

on("submit", "form[data-scripted]", async (event, form) => {
  const button = event.submitter;
  event.preventDefault();
  if (form.hasAttribute("aria-busy") || (button?.dataset.confirm && !confirm(button.dataset.confirm))) return;
  form.setAttribute("aria-busy", "true");
  refuse(form);
  const isLeaving = await send(form, button).catch(() => refuse(form, `${UNREACHABLE} Send it again: it won't be done twice.`));
  if (!isLeaving) form.removeAttribute("aria-busy");
});

// The first click may be answered before the second comes, and another button may have taken its place.
on("click", "form[data-scripted] button:not([type=button])", (event) => event.detail > 1 && event.preventDefault());

addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const form of document.forms) form.removeAttribute("aria-busy");
});

on("keydown", "form textarea", (event, field) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing) field.form.requestSubmit();
});

function defaultOf(field) {
  if (!field.options) return field.defaultValue;
  return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0]).value;
}

function keepDraft(field) {
  if (field.dataset.draft) drafts.set(field.dataset.draft, field.value === defaultOf(field) ? null : field.value);
}

function restore(field, text) {
  const isOffered = text != null && (!field.options || [...field.options].some((option) => option.value === text));
  field.value = isOffered ? text : defaultOf(field);
  // An option that will be sent is never out of sight.
  if (isOffered) field.closest("details")?.setAttribute("open", "");
}

on("input", "[data-draft]", (_, field) => keepDraft(field));
for (const field of document.querySelectorAll("[data-draft]")) {
  // What was typed before this module had loaded is newer than any draft.
  if (field.value !== defaultOf(field)) keepDraft(field);
  else restore(field, drafts.get(field.dataset.draft));
  drafts.watch(field.dataset.draft, (text) => restore(field, text));
}

showAnswer(sessionStorage.getItem(KEPT_ANSWER));
sessionStorage.removeItem(KEPT_ANSWER);
on("click", "#answer > .line button", () => showAnswer());
