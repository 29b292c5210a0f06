// Choosing lines of a diff by mouse, touch or keyboard, and the editor for a comment on them.
import { drafts } from "./drafts.js";
import { element, on } from "./page.js";

const blank = document.querySelector("#new-comment form");
const UNSAVED = `comments ${document.getElementById("review")?.dataset.session}`;
const KEPT_FIELDS = ["run", "at", "file", "side", "first", "last", "text"];
const STEPS = { ArrowUp: -1, ArrowDown: 1, PageUp: -20, PageDown: 20, Home: -Infinity, End: Infinity };
// The line at which a range began, while it is being chosen.
let anchor = null;

function pathOf(file, side) {
  return side === "old" ? file.dataset.oldPath : file.dataset.path;
}

function fileOf(path, side) {
  return [...document.querySelectorAll("#diff .diff")].find((file) => pathOf(file, side) === path);
}

// An unchanged line is the new file's, and has its old number too.
function numberOf(line, side) {
  return Number(line.dataset.side === side ? line.dataset.line : side === "old" && line.querySelector(".number.old")?.textContent);
}

function linesOf(path, side, first, last) {
  const isWithin = (number) => number && number >= Number(first) && number <= Number(last);
  return [...(fileOf(path, side)?.querySelectorAll(".diff-line") ?? [])].filter((line) => isWithin(numberOf(line, side)));
}

// With no number, the place for comments on the whole file.
export function lineOf(path, side, number) {
  return Number(number) ? linesOf(path, side, number, number)[0] : fileOf(path, side)?.querySelector(".diff-top");
}

// From one line to another, on the side of the first.
function placeOf(start, end) {
  const side = end.dataset.side === "old" && numberOf(start, "old") ? "old" : start.dataset.side, file = start.closest(".diff");
  const all = [...file.querySelectorAll(".diff-line")], [from, to] = [all.indexOf(start), all.indexOf(end)].sort((a, b) => a - b);
  const numbers = all.slice(from, to + 1).map((line) => numberOf(line, side)).filter(Boolean);
  return { file: pathOf(file, side), side, first: numbers[0], last: numbers.at(-1) };
}

function fieldsOf(editor) {
  const { elements } = editor.querySelector("form");
  return Object.fromEntries(KEPT_FIELDS.map((name) => [name, elements[name].value]));
}

export function markCommented(choosing) {
  const editors = [...document.querySelectorAll("#diff .editor")].map(fieldsOf);
  const cards = [...document.querySelectorAll("#diff .comment")].map(({ dataset }) => dataset);
  for (const line of document.querySelectorAll(".diff-line.commented")) line.classList.remove("commented");
  for (const { file, side, first, last } of [...editors, ...cards, ...(choosing ? [choosing] : [])]) {
    for (const line of linesOf(file, side, first, last || first)) line.classList.add("commented");
  }
}

// Words that are not yet added to the review outlive a reload too.
function keepUnsaved() {
  const begun = [...document.querySelectorAll(".editor")].map(fieldsOf).filter(({ text }) => text.trim());
  drafts.set(UNSAVED, begun.length ? begun.map((fields) => ({ ...fields, trees: fields.at === blank.elements.at.value ? trees() : "" })) : null);
}

function trees() {
  const { old, new: now } = document.getElementById("diff")?.dataset ?? {};
  return `${old} ${now}`;
}

function editorFor(fields) {
  const form = blank.cloneNode(true);
  form.querySelector(".which").replaceWith(...["file", "side"].map((name) => element("input", { type: "hidden", name })));
  form.querySelector(".primary").before(element("button", { type: "button", class: "cancel" }, "Cancel"));
  for (const name of KEPT_FIELDS) if (name in fields) form.elements[name].value = fields[name];
  form.querySelector(".span").hidden = !fields.first;
  return element("div", { class: "editor" }, form);
}

function open(place) {
  const line = lineOf(place.file, place.side, place.last);
  for (const other of document.querySelectorAll(".editor")) if (!fieldsOf(other).text.trim()) other.remove();
  const editor = editorFor(place);
  line.append(editor);
  anchor = null;
  markCommented();
  editor.querySelector("textarea").focus();
}

function close(editor) {
  const line = editor.closest(".diff-line"), file = editor.closest(".diff-file");
  editor.remove();
  keepUnsaved();
  markCommented();
  (line ? pointAt(line) : file?.querySelector(".on-file"))?.focus({ preventScroll: true });
}

// Each file has one button, and so one stop for Tab. It moves from line to line.
function pointAt(line) {
  const file = line.closest(".diff");
  const button = file.querySelector(".add-comment") ?? element("button", { type: "button", class: "add-comment", title: "Comment. Arrow keys move, and Shift takes several lines." }, "+");
  button.ariaLabel = `Comment on ${line.dataset.side === "old" ? "removed " : ""}line ${line.dataset.line} of ${file.dataset.path}`;
  const hadFocus = document.activeElement === button;
  if (button.parentElement !== line) line.prepend(button);
  if (hadFocus) button.focus({ preventScroll: true });
  return button;
}

function addButtons() {
  for (const line of document.querySelectorAll("#diff .diff:not(:has(.add-comment))")) {
    const first = line.querySelector(".diff-line:not(.same)") ?? line.querySelector(".diff-line");
    if (first) pointAt(first);
  }
}

function restoreUnsaved() {
  for (const fields of drafts.get(UNSAVED) ?? []) {
    const line = fields.trees === trees() && lineOf(fields.file, fields.side, fields.last || fields.first);
    // On the same snapshots, it may as well name them as this page does.
    const editor = editorFor(line ? { ...fields, run: blank.elements.run.value, at: blank.elements.at.value } : fields);
    if (!line) editor.prepend(element("p", { class: "place" }, "Begun earlier, on ", element("code", {}, fields.file)));
    if (line) line.append(editor);
    else document.getElementById("comments").after(editor);
  }
}

if (blank) {
  document.getElementById("new-comment").hidden = true;
  document.getElementById("diff")?.classList.add("takes-comments");
  addButtons();
  restoreUnsaved();
  document.addEventListener("diff:loaded", addButtons);

  for (const tools of document.querySelectorAll(".file-tools")) {
    const file = tools.previousElementSibling, { side } = file.querySelector(".diff-top").dataset;
    const button = element("button", { type: "button", class: "plain on-file", "aria-label": `Comment on the whole of ${file.dataset.path}` }, "Comment");
    button.onclick = () => {
      file.open = true;
      open({ file: pathOf(file, side), side });
    };
    tools.prepend(button);
  }

  const GUTTER = ".diff-line > :is(.number, .add-comment)";
  const isInFileOfAnchor = (line) => anchor?.closest(".diff") === line.closest(".diff");
  let isDragging = false;

  on("pointermove", ".diff-line", (event, line) => {
    if (event.pointerType === "touch" || line.querySelector(".add-comment")) return;
    // Moving the button while it is pressed would lose the release.
    if (isDragging) return isInFileOfAnchor(line) && markCommented(placeOf(anchor, line));
    if (!event.buttons) pointAt(line);
  });

  on("pointerdown", GUTTER, (event, gutter) => {
    if (event.pointerType === "touch" || event.button) return;
    event.preventDefault();
    const line = gutter.parentElement, empty = [...line.closest(".diff").querySelectorAll(".editor")].find((each) => !fieldsOf(each).text);
    const { file, side, first } = empty ? fieldsOf(empty) : {};
    anchor = (event.shiftKey && empty && lineOf(file, side, first)) || line;
    isDragging = true;
  });

  addEventListener("pointerup", ({ target }) => {
    if (!isDragging) return;
    const line = target.closest?.(".diff-line");
    isDragging = false;
    open(placeOf(anchor, line && isInFileOfAnchor(line) ? line : anchor));
  });

  // A tap, or Enter. A mouse has had its turn.
  on("click", GUTTER, (event, { parentElement: line }) => {
    if (!["mouse", "pen"].includes(event.pointerType)) open(placeOf(isInFileOfAnchor(line) ? anchor : line, line));
  });

  on("keydown", ".add-comment", (event, button) => {
    if (!(event.key in STEPS) && event.key !== "Escape") return;
    event.preventDefault();
    const from = button.parentElement, all = [...from.closest(".diff").querySelectorAll(".diff-line")];
    const to = all[Math.max(0, Math.min(all.length - 1, all.indexOf(from) + (STEPS[event.key] ?? 0)))];
    anchor = !event.shiftKey ? null : isInFileOfAnchor(from) ? anchor : from;
    pointAt(to).scrollIntoView({ block: "nearest" });
    markCommented(anchor && placeOf(anchor, to));
  });

  on("input", ".editor", () => {
    keepUnsaved();
    markCommented();
  });
  on("click", ".editor .cancel", (_, button) => close(button.closest(".editor")));
  on("keydown", ".editor", (event, editor) => event.key === "Escape" && !fieldsOf(editor).text.trim() && close(editor));
  // Later, because the panel hears this too, and needs the form where it is.
  on("console:sent", ".editor", (_, editor) => setTimeout(close, 0, editor));
}
