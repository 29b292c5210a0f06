// Starts a new schedule in the browser's time zone, and shows what its time means as it is typed.
import { UNREACHABLE, ask, complaint, element, on } from "./page.js";

const TYPING_MS = 200;
const form = document.getElementById("editor"), times = document.getElementById("times");
let timer, latest = 0;

async function showTimes() {
  const mine = ++latest;
  const query = new URLSearchParams(["cron", "timezone", "own_zone"].map((name) => [name, form.elements[name].value]));
  const response = await ask(`${form.dataset.preview}?${query}`).catch(() => null);
  const text = response?.ok ? await response.text() : response ? await complaint(response) : UNREACHABLE;
  // A slow answer must not replace that to what was typed since.
  if (mine !== latest) return;
  if (response?.ok) times.innerHTML = text;
  else times.replaceChildren(element("p", {}, text));
}

if (form) {
  const { cron, timezone, own_zone: own } = form.elements;
  own.value = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "";
  if (own.value && "fromBrowser" in timezone.dataset && timezone.value === timezone.defaultValue) timezone.value = own.value;
  form.querySelector("[value=preview]").hidden = true;
  if (cron.value) showTimes();

  on("input", "#editor :is([name=cron], [name=timezone])", () => {
    clearTimeout(timer);
    timer = setTimeout(showTimes, TYPING_MS);
  });

  on("click", "#times [name=choice]", (event, choice) => {
    event.preventDefault();
    [cron.value, timezone.value] = choice.value.split("|");
    form.querySelector(".refusal")?.remove();
    cron.focus();
    showTimes();
  });
}
