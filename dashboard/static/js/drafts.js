// Keeps what is typed in a `form[data-draft="KEY"]` until `dropDraft` is called, and puts it back on a later visit.
// Each tab has its own copy, so two tabs never overwrite each other. A new tab starts from the newest.
//   data-drafted          is set on the form while it has a draft: "typed", or "restored"
//   button[data-discard]  drops the draft, and loads the page again
//   "draft" event         comes before the fields are filled, for a form that must first add some

import { on } from "./dom.js";

const known = new WeakMap(); // by form: its key, and its fields before anything was typed
const keyOf = (form) => `draft:${form.dataset.draft}`;
const isTicked = (field) => field.type === "checkbox" || field.type === "radio";

/** Each field under a key that finds it again on a new page. */
function fieldsOf(form) {
  const counts = {};
  const fields = [...form.querySelectorAll("input:not([type=file]), select, textarea")];
  return fields.map((field) => {
    const name = field.id || (isTicked(field) ? `${field.name}=${field.value}` : field.name);
    counts[name] = (counts[name] ?? 0) + 1;
    return [counts[name] > 1 ? `${name}#${counts[name]}` : name, field];
  });
}

export function snapshot(form) {
  const values = fieldsOf(form).map(([key, field]) => [key, isTicked(field) ? field.checked : field.value]);
  return JSON.stringify(Object.fromEntries(values));
}

function forget(form) {
  const key = keyOf(form);
  if ([null, localStorage.getItem(key)].includes(sessionStorage.getItem(key))) localStorage.removeItem(key);
  sessionStorage.removeItem(key);
  delete form.dataset.drafted;
}

/** For once the form has been saved, or given up. */
export function dropDraft(form) {
  if (!form.dataset.draft) return;
  forget(form);
  known.set(form, { key: keyOf(form), untouched: snapshot(form) });
}

export function keepDraft(form) {
  const text = snapshot(form);
  if (text === known.get(form)?.untouched) return forget(form);
  form.dataset.drafted ??= "typed";
  for (const storage of [sessionStorage, localStorage]) {
    try {
      storage.setItem(keyOf(form), text);
    } catch {} // it is full, and typing must go on
  }
}

export function restoreDraft(form) {
  known.set(form, { key: keyOf(form), untouched: snapshot(form) });
  delete form.dataset.drafted;
  const text = sessionStorage.getItem(keyOf(form)) ?? localStorage.getItem(keyOf(form));
  if (!text) return;
  const values = JSON.parse(text);
  form.dispatchEvent(new CustomEvent("draft", { detail: values, bubbles: true }));
  for (const [key, field] of fieldsOf(form)) {
    if (key in values) field[isTicked(field) ? "checked" : "value"] = values[key];
  }
  form.dataset.drafted = "restored";
  form.dispatchEvent(new Event("input", { bubbles: true }));
}

/** Of the forms that are new on the page. */
export function restoreDrafts() {
  for (const form of document.querySelectorAll("form[data-draft]")) {
    if (known.get(form)?.key !== keyOf(form)) restoreDraft(form);
  }
}

on("input", "form[data-draft]", keepDraft);

on("click", "button[data-discard]", ({ form }) => {
  form.reset(); // or a browser may put the values back itself
  dropDraft(form);
  location.reload();
});

document.addEventListener("DOMContentLoaded", restoreDrafts);
