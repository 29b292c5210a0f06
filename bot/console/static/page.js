// What the console's modules share. Each imports it as "./page.js".
const TOAST_MS = 9000, PATIENCE_MS = 30000;
export const UNREACHABLE = "The service can't be reached.";
export const root = document.body.dataset.root;
let toastTimer;

// Marked as the script's, so that a refusal comes as a sentence and not as a page.
export function ask(url, options = {}) {
  return fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options, headers: { "X-Console": "1" } });
}

// Why a response is not ok. A proxy's error page is not ours to show.
export async function complaint(response) {
  const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
  return isOurs ? response.text() : UNREACHABLE;
}

export function toast(text) {
  const box = document.getElementById("toast");
  Object.assign(box, { textContent: text ?? "", hidden: !text, onclick: () => toast() });
  clearTimeout(toastTimer);
  if (text) toastTimer = setTimeout(toast, TOAST_MS);
}

export function localise(within) {
  for (const time of within.querySelectorAll("time")) {
    const when = new Date(time.dateTime);
    const year = when.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    time.textContent = when.toLocaleString([], { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  }
}

// Children that are strings become text, never markup. An attribute that is false or null is left out.
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) made.setAttribute(name, value === true ? "" : value);
  }
  made.append(...children);
  return made;
}

// Hears the event on whatever matches, now or after a live update.
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const found = event.target.closest?.(selector);
    if (found) handle(event, found);
  });
}

// False if a listener called preventDefault.
export function announce(target, type, detail) {
  return target.dispatchEvent(new CustomEvent(type, { bubbles: true, cancelable: true, detail }));
}
