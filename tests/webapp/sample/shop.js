document.querySelector("#visitor").textContent = `Visitor ${Math.random()}`;
document.querySelector("#buy").onclick = async () => {
  const body = JSON.stringify({ tea: document.querySelector("#tea").value });
  const order = await (await fetch("/api/orders", { method: "POST", body })).json();
  document.querySelector("#status").textContent = `Ordered ${order.tea}`;
};
