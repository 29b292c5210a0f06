// Files for the message box: chosen, dropped or pasted, each as a chip until it is sent.
import { refuse } from "./forms.js";
import { element } from "./page.js";

const picker = document.querySelector(".composer [type=file]");
const chips = element("ul", { class: "chips", "aria-label": "Attached files", hidden: true });
const news = element("span", { class: "unseen", role: "status" });
const button = element("button", { type: "button", class: "attach", "aria-label": "Attach", title: "Attach files. You can also drop or paste them." });
button.innerHTML = '<svg viewBox="0 0 24 24" aria-hidden="true"><path d="M17 7v9a5 5 0 0 1-10 0V6a3.4 3.4 0 0 1 6.8 0v10a1.8 1.8 0 0 1-3.6 0V7"/></svg>';
let files = [], sending = [];

function sizeInWords(bytes) {
  return bytes < 1e3 ? `${bytes} B` : bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${Number((bytes / 1e6).toFixed(1))} MB`;
}

function chip(file) {
  const remove = element("button", { type: "button", class: "plain", "aria-label": `Remove ${file.name}` }, "×");
  remove.onclick = () => {
    show(files.filter((each) => each !== file), `Removed ${file.name}`);
    refuse(picker.form);
    button.focus();
  };
  return element("li", {}, element("span", { class: "name" }, file.name), element("span", { class: "quiet" }, sizeInWords(file.size)), remove);
}

function show(chosen, said) {
  files = chosen;
  chips.replaceChildren(...files.map(chip));
  chips.hidden = !files.length;
  news.textContent = said;
}

// A copy, or why there is none. A browser fails the whole sending for a folder, or for a file that has changed, as a log does.
async function copyOf(file) {
  const largest = Number(picker.dataset.largest), fault = (why) => `${file.name} can't be attached: ${why}.`;
  if (file.size > largest) return fault(`it is larger than the limit of ${sizeInWords(largest)}`);
  return file.arrayBuffer().then((content) => new File([content], file.name), () => fault("it is a folder, or can't be read"));
}

async function add(offered) {
  const most = Number(picker.dataset.most), reasons = [], waiting = [...offered];
  while (waiting.length && files.length < most) {
    const copy = await copyOf(waiting.shift());
    if (copy instanceof File) show([...files, copy], `Attached ${copy.name}`);
    else reasons.push(copy);
  }
  const left = waiting.length ? `A message takes up to ${most} files, so ${waiting.length} had to be left out.` : "";
  refuse(picker.form, [...reasons.slice(0, most), left].join(" ").trim());
}

if (picker) {
  const { form } = picker, card = form.closest(".composer");
  picker.hidden = true;
  picker.after(button, news);
  form.prepend(chips);
  button.onclick = () => picker.click();
  const takeChosen = () => {
    add([...picker.files]);
    picker.value = "";
  };
  picker.onchange = takeChosen;
  if (picker.files.length) takeChosen();
  form.addEventListener("paste", (event) => {
    const { files: pasted, types } = event.clipboardData;
    // Office programs copy text with a picture of it, and the text is what is meant.
    if (!pasted.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    add([...pasted]);
  });
  // Anywhere on the page: a drop that missed the box would open the file in the page's place.
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      card.classList.toggle("dropping", type === "dragover");
      if (type === "drop") add([...event.dataTransfer.files]);
    });
  }
  form.addEventListener("formdata", ({ formData }) => {
    sending = files;
    for (const file of files) formData.append(picker.name, file);
  });
  form.addEventListener("console:sent", () => show(files.filter((file) => !sending.includes(file)), ""));
  // Unlike the text, they are not kept as a draft.
  addEventListener("beforeunload", (event) => files.length && event.preventDefault());
}
