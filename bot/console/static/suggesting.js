// Offers the subcommands and skills while a message is a `!` and the start of a name.
import { ask, element } from "./page.js";

const GAP_PX = 24;
const box = document.querySelector("[data-suggestions]");
const list = element("ul", { id: "suggestions", class: "card suggestions", role: "listbox", "aria-label": "Subcommands and skills", tabindex: -1, hidden: true });
const known = new Map();
let offered = [], active = 0, turn = 0;

function all() {
  const project = box.form.elements.project?.value;
  const url = box.dataset.suggestions + (project ? `?${new URLSearchParams({ project })}` : "");
  const forget = () => (known.delete(url), []);
  if (!known.has(url)) known.set(url, ask(url).then((response) => (response.ok ? response.json() : forget())).catch(forget));
  return known.get(url);
}

function option({ name, usage, summary }, at) {
  const made = element("li", { id: `suggestion-${at}`, role: "option" }, element("code", {}, element("strong", {}, `!${name}`), ` ${usage}`), element("span", {}, summary));
  made.onclick = () => take(at);
  return made;
}

function highlight(at) {
  active = (at + offered.length) % offered.length;
  [...list.children].forEach((each, place) => each.setAttribute("aria-selected", place === active));
  box.setAttribute("aria-activedescendant", `suggestion-${active}`);
  list.children[active].scrollIntoView({ block: "nearest" });
}

// The box is a combobox only while there is a list. For any other message it is plain text of many lines.
function show(suggestions) {
  offered = suggestions;
  turn += 1;
  list.replaceChildren(...offered.map(option));
  list.hidden = !offered.length;
  const aria = { role: "combobox", "aria-expanded": "true", "aria-controls": list.id, "aria-autocomplete": "list", "aria-activedescendant": "" };
  for (const [name, value] of Object.entries(aria)) list.hidden ? box.removeAttribute(name) : box.setAttribute(name, value);
  // In a short session there is little room above the box.
  if (box.closest(".dock")) list.style.setProperty("--room", `${box.form.getBoundingClientRect().top - GAP_PX}px`);
  if (offered.length) highlight(0);
}

async function suggest() {
  const typed = /^\s*!([\w-]*)$/.exec(box.value)?.[1].toLowerCase(), mine = ++turn;
  if (typed === undefined) return show([]);
  const rank = ({ name }) => (name === typed ? 0 : name.startsWith(typed) ? 1 : 2);
  const fitting = (await all()).filter(({ name }) => name.includes(typed)).sort((one, other) => rank(one) - rank(other));
  if (mine === turn) show(fitting);
}

function take(at) {
  box.value = `!${offered[at].name} `;
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

if (box) {
  box.after(list);
  box.addEventListener("input", suggest);
  box.addEventListener("blur", () => show([]));
  box.form.addEventListener("submit", () => show([]));
  list.addEventListener("mousedown", (event) => event.preventDefault());
  box.addEventListener("keydown", (event) => {
    if (list.hidden || event.isComposing || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
    if (event.key === "ArrowDown" || event.key === "ArrowUp") highlight(active + (event.key === "ArrowDown" ? 1 : -1));
    else if (event.key === "Enter" || event.key === "Tab") take(active);
    else if (event.key === "Escape") show([]);
    else return;
    event.preventDefault();
  });
}
