// Short messages in a corner, with an optional way to take the action back. The latest failure stays until it is closed.

import { element } from "./dom.js";

const SHOWN_MS = 5000;
const SHOWN_LONG_MS = 12_000;

export function toast(text, { bad = false, undo = null } = {}) {
  const shown = element("div", { className: bad ? "toast bad" : "toast" }, element("span", {}, text));
  if (undo || bad) {
    const onclick = () => {
      shown.remove();
      undo?.();
    };
    shown.append(element("button", { type: "button", onclick }, undo ? "Undo" : "Close"));
  }
  if (bad) document.querySelector(".toast.bad")?.remove();
  else setTimeout(() => shown.remove(), undo ? SHOWN_LONG_MS : SHOWN_MS);
  document.querySelector("#toasts").append(shown);
  return shown;
}
