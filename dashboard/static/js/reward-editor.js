// Edits a reward by hand. Only the very text that passed its dry run can be sent to train.

import { attempt, openSession } from "./actions.js";
import { callJson } from "./api.js";
import { element } from "./dom.js";
import { dropDraft } from "./drafts.js";

const form = document.querySelector("#reward-editor");
const { source } = form.elements;
const [check, train, result, gutter] = ["#check", "#train", "#dry-run", ".gutter"].map((selector) =>
  form.querySelector(selector),
);
const url = `/api/sessions/${form.dataset.session}/reward`;
let checked = null;

function show() {
  gutter.textContent = source.value.split("\n").map((_, index) => index + 1).join("\n");
  train.disabled = source.value !== checked;
  result.hidden = train.disabled;
}

function row([name, { mean, std, min, max }]) {
  const figures = [mean, std, min, max].map((value) => element("td", { className: "number" }, value.toPrecision(3)));
  return element("tr", {}, element("td", {}, element("code", {}, name), min === max ? " never varies" : ""), ...figures);
}

check.addEventListener("click", () =>
  attempt(check, async () => {
    const text = source.value;
    const { terms } = await callJson("POST", `${url}/check`, { source: text });
    result.querySelector("tbody").replaceChildren(...Object.entries(terms).map(row));
    checked = text;
    show();
  }),
);

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(train, async () => {
    const summary = await callJson("POST", `${url}?after=${form.dataset.after}`, { source: source.value });
    dropDraft(form);
    await openSession(summary);
  });
});

form.addEventListener("input", show);
source.addEventListener("scroll", () => (gutter.scrollTop = source.scrollTop));
show();
