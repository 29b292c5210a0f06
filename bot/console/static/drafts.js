// What a person has written and not yet sent. It stays in their browser, and goes when they sign out.
import { root } from "./page.js";

const KEPT_MS = 30 * 86400 * 1000;
const EVERYONE = `draft ${root} `;
const { person } = document.body.dataset;
const MINE = `${EVERYONE}${person} `;

// A browser may deny storage, or have none left. The page then works without drafts.
function attempt(work) {
  try {
    return work(localStorage);
  } catch {
    return undefined;
  }
}

function stored(key) {
  return attempt((storage) => JSON.parse(storage.getItem(key)));
}

function removeWhere(isUnwanted) {
  attempt((storage) => {
    for (const key of Object.keys(storage)) if (key.startsWith(EVERYONE) && isUnwanted(key)) storage.removeItem(key);
  });
}

export const drafts = {
  get: (name) => stored(MINE + name)?.value,
  // Anything that JSON can hold. An empty text, null or undefined removes the draft.
  set(name, value) {
    if (value == null || value === "") attempt((storage) => storage.removeItem(MINE + name));
    else attempt((storage) => storage.setItem(MINE + name, JSON.stringify({ value, at: Date.now() })));
  },
  // Calls back with the new value when another tab changes it.
  watch(name, changed) {
    addEventListener("storage", ({ key }) => key === MINE + name && changed(drafts.get(name)));
  },
  clear: () => removeWhere(() => true),
};

if (person) removeWhere((key) => !key.startsWith(MINE) || !(stored(key)?.at > Date.now() - KEPT_MS));
