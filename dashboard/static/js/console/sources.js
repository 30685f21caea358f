// The choice of a policy or a critic: an iteration's number, a server's address, or null for none.

import { on } from "../dom.js";

on("click", "button[data-preset]", ({ form, dataset }) => {
  const { mapping } = form.elements;
  // Typed rather than set, so that Undo brings back what it replaces.
  mapping.focus();
  mapping.select();
  document.execCommand("insertText", false, dataset.preset);
});

function fields(form, name) {
  const box = form.querySelector(`[data-source=${name}]`);
  return [box.querySelector("select"), box.querySelector("input")];
}

export function chosenSource(form, name) {
  const [select, address] = fields(form, name);
  return select.value === "server" ? address.value.trim() : select.value === "none" ? null : Number(select.value);
}

export function chooseSource(form, name, source) {
  const [select, address] = fields(form, name);
  if (typeof source === "string") address.value = source;
  // An iteration may have ended since the page was last refreshed.
  if (typeof source === "number" && ![...select.options].some(({ value }) => value === `${source}`)) {
    select.add(new Option(`Iteration ${source}`, source), 0);
  }
  select.value = typeof source === "string" ? "server" : source ?? "none";
}

/** Keeps the iterations to choose from the same as the page's list of them, and keeps the choice. */
export function followIterations(form, name) {
  const [[select], iterations] = [fields(form, name), document.querySelector("#iterations")];
  const observer = new MutationObserver(() => {
    if (!form.isConnected) return observer.disconnect();
    const chosen = chosenSource(form, name);
    for (const option of [...select.options]) if (Number(option.value)) option.remove();
    select.prepend(...[...iterations.options].map(({ text, value }) => new Option(text, value)));
    chooseSource(form, name, chosen);
  });
  observer.observe(iterations, { subtree: true, childList: true, characterData: true });
}

/** Says who is in control, in words and in the colour of the frame round the picture. */
export function indicate(view, human, idle = false) {
  view.className = `view by-${human ? "human" : "policy"}`;
  const [label, text] = [view.querySelector(".indicator b"), idle ? "Policy off" : `${human ? "Human" : "Policy"} in control`];
  if (label.textContent !== text) label.textContent = text; // a screen reader would say it every time
}
