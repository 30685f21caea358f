// Short messages in a corner, with an optional way to take the action back.

import { element } from "./dom.js";

const SHOWN_MS = 5000;
const SHOWN_LONG_MS = 12_000;

export function toast(text, { bad = false, undo = null } = {}) {
  const shown = element("div", { className: bad ? "toast bad" : "toast" }, element("span", {}, text));
  if (undo) {
    const onclick = () => {
      shown.remove();
      undo();
    };
    shown.append(element("button", { type: "button", onclick }, "Undo"));
  }
  document.querySelector("#toasts").append(shown);
  setTimeout(() => shown.remove(), bad || undo ? SHOWN_LONG_MS : SHOWN_MS);
}
