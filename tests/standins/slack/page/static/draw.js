// Puts a screen into the document. Only HTML that the server escaped goes into innerHTML.

export const $ = (selector, root = document) => root.querySelector(selector);

const drawn = new WeakMap();

// Redrawing what has not changed would swallow a click or lose what is being typed.
function whenChanged(node, value, redraw) {
  const key = JSON.stringify(value);
  if (drawn.get(node) === key) return;
  drawn.set(node, key);
  redraw();
}

function element(name, properties, data = {}) {
  const node = Object.assign(document.createElement(name), properties);
  Object.assign(node.dataset, data);
  return node;
}

export function draw(screen, place) {
  $("#banner").textContent = screen.banner;
  drawSidebar(screen, place);
  const root = screen.messages.find((message) => message.ts === place.thread);
  $("#home").hidden = !place.home;
  $("#channel").hidden = place.home;
  $("#thread").hidden = place.home || !root;
  $("#session").hidden = root?.status !== "processing";
  $("#channel-name").textContent = screen.channels.find(({ id }) => id === place.channel)?.name ?? "";
  drawMessages($("#channel .messages"), screen.messages.filter((message) => !message.thread));
  drawMessages($("#thread .messages"), root ? [root, ...screen.messages.filter((m) => m.thread === root.ts)] : []);
  drawView($("#home .view"), screen.home ?? { id: "", html: "Nothing here yet." });
  drawModal(screen.modal);
}

function drawSidebar({ people, channels }, place) {
  whenChanged($("#person"), people, () => {
    $("#person").replaceChildren(...people.map(({ id, name }) => new Option(name, id, false, id === place.user)));
  });
  whenChanged($("#channels"), channels, () => {
    const buttons = channels.map(({ id, name }) => element("button", { textContent: name }, { channel: id }));
    $("#channels").replaceChildren(...buttons);
  });
  for (const button of $("#channels").children) {
    button.classList.toggle("current", !place.home && button.dataset.channel === place.channel);
  }
  $("#home-tab").classList.toggle("current", place.home);
}

function drawMessages(list, messages) {
  const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 60;
  const wanted = new Set(messages.map((message) => message.ts));
  for (const node of [...list.children]) if (!wanted.has(node.dataset.surface)) node.remove();
  messages.forEach((message, index) => {
    let node = list.children[index];
    if (node?.dataset.surface !== message.ts) {
      node = list.insertBefore($("#message").content.firstElementChild.cloneNode(true), node ?? null);
    }
    whenChanged(node, message, () => drawMessage(node, message));
  });
  if (atEnd) list.scrollTop = list.scrollHeight;
}

function drawMessage(node, message) {
  const { ts, author, replies } = message;
  node.dataset.surface = ts;
  node.classList.toggle("bot", message.bot);
  node.classList.toggle("ephemeral", message.ephemeral);
  $(".avatar", node).textContent = author[0].toUpperCase();
  $(".avatar", node).style.setProperty("--hue", (author.charCodeAt(0) * 67 + 250) % 360);
  $(".author", node).textContent = author;
  $("time", node).textContent = new Date(ts * 1000).toLocaleTimeString([], { timeStyle: "short" });
  $(".body", node).innerHTML = message.html;
  const chip = ({ name, picture }) => element("span", { textContent: `${picture} 1`, title: name }, { reaction: name });
  $(".reactions", node).replaceChildren(...message.reactions.map(chip));
  $(".open-thread", node).textContent = replies ? `${replies} ${replies > 1 ? "replies" : "reply"}` : "Reply";
}

function drawView(node, view) {
  node.dataset.surface = view.id;
  whenChanged(node, [view.id, view.html], () => (node.innerHTML = view.html));
}

function drawModal(view) {
  const dialog = $("#modal");
  if (!view) return dialog.close();
  $("h2", dialog).textContent = view.title;
  $("#modal-close").textContent = view.close ?? "Close";
  $("#modal-submit").textContent = view.submit;
  $("#modal-submit").hidden = !view.submit;
  drawView($(".view", dialog), view);
  if (dialog.open) return;
  $("footer .error", dialog).textContent = "";
  dialog.showModal();
}
