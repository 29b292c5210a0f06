// Brings a part of the page up to date in place. Nodes that stay keep their focus, selection, scrolling and value.
// The server's `data-own` elements are filled by a module, and `data-added` ones are a module's altogether.

// What the server last sent for each element, since the reader's copy changes as they open and type.
const sent = new WeakMap();

export function remember(part) {
  sent.set(part, part.outerHTML);
}

// `stays` names the children to keep although `fresh` lacks them.
export function patchChildren(old, fresh, stays = () => false) {
  const waiting = Map.groupBy(old.childNodes, identity);
  const pairs = [...fresh.childNodes].map((node) => [waiting.get(identity(node))?.shift(), node]);
  const unpaired = new Set([...waiting.values()].flat());
  for (const node of unpaired) if (!(node.matches?.("[data-added]") || stays(node))) node.remove();
  let next = old.firstChild;
  for (const [was, now] of pairs) {
    while (unpaired.has(next)) next = next.nextSibling;
    // A node that is moved loses focus and selection, so of two that swap, only the one that goes down moves.
    const isAhead = was && next && (was === next || next.compareDocumentPosition(was) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (isAhead) next = was.nextSibling;
    else old.insertBefore(was ?? now, next);
    if (was) patch(was, now);
    else if (now.id) remember(now);
  }
}

// Without an id, siblings that are alike pair up in order, and a text goes with what it follows.
// A button never turns into another under the pointer.
function identity(node) {
  if (!(node instanceof Element)) return `${node.nodeName} ${node.previousElementSibling ? identity(node.previousElementSibling) : ""}`;
  const choice = node.matches("button, [type=checkbox], [type=radio]") ? node.getAttribute("value") : "";
  return node.id || [node.tagName, node.classList[0], node.getAttribute("name"), choice, "added" in node.dataset].join();
}

function patch(old, fresh) {
  if (old instanceof CharacterData) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
    else old.data = fresh.data;
    return;
  }
  if ("own" in old.dataset && "own" in fresh.dataset) return;
  if (old.id) {
    if (sent.get(old) === fresh.outerHTML) return;
    sent.set(old, fresh.outerHTML);
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}
