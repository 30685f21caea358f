// Forms and buttons that call the JSON API, declared in the markup:
//   data-api="POST /api/..."   the request. A form sends its fields, a button its data-body
//   data-done, data-undo       a message on success, and the request that takes the action back
//   data-opens                 go to the session that the request returns
//   data-dialog="id"           open that dialog instead, with data-api and data-body handed to its form
//   data-heading               that dialog's heading, where it must say what it acts on
//   data-once                  any other control on which a double click must count as one

import { call, callJson } from "./api.js";
import { element, on, valuesOf } from "./dom.js";
import { dropDraft, restoreDraft, snapshot } from "./drafts.js";
import { refresh } from "./live.js";
import { clearRefusal, showRefusal } from "./refusals.js";
import { toast } from "./toast.js";

const ONCE = "button[data-api], form [type=submit], a[data-export], [data-once]";
const failures = new WeakMap(); // by control: the toast of its last attempt
let acted = false;

// By the second click of a double click, the control may have become its opposite, or made way for another.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2) acted = Boolean(event.target.closest?.(ONCE));
    else if (acted) {
      event.preventDefault();
      event.stopImmediatePropagation();
    }
  },
  true,
);

/** Runs `work` once at a time, and shows its error in the form, or else as a toast. */
export async function attempt(control, work) {
  if (control.ariaBusy === "true") return;
  const form = control.closest("form");
  if (form) clearRefusal(form);
  control.ariaBusy = "true";
  try {
    await work();
    failures.get(control)?.remove();
  } catch (error) {
    if (!showRefusal(form, error)) failures.set(control, toast(error.message, { bad: true }));
  } finally {
    control.ariaBusy = null;
  }
}

/** Resolves only if the person comes back, so that an attempt stays busy while the next page loads. */
export function leave(url) {
  location.assign(url);
  return new Promise((resolve) => addEventListener("pageshow", resolve, { once: true }));
}

export function openSession(summary) {
  return leave(`/sessions/${summary.id}`);
}

async function send(source, body) {
  const { api, done, undo, opens } = source.dataset;
  const sent = source.elements && snapshot(source);
  const result = await callJson(...api.split(" "), body);
  // Whatever was typed while the request was under way stays.
  if (sent && sent === snapshot(source)) {
    source.reset();
    dropDraft(source);
    source.closest("dialog")?.close();
  }
  if (opens !== undefined) return openSession(result);
  const takeBack = () => attempt(document.body, () => call(...undo.split(" ")).then(refresh));
  if (done) toast(done, { undo: undo && takeBack });
  await refresh();
}

function fill(form, values) {
  for (const field of form.elements) {
    if (!(field.name in values)) continue;
    const value = values[field.name];
    if (field.type !== "checkbox") field.value = value ?? "";
    else field.checked = "list" in field.dataset ? (value ?? []).some((item) => item.toLowerCase() === field.value.toLowerCase()) : value;
  }
}

on("submit", "form[data-api]", (form, event) => {
  event.preventDefault();
  attempt(form.querySelector("[type=submit]"), () => send(form, valuesOf(form.elements)));
});

on("click", "button[data-api]", (button) => {
  const body = button.dataset.body && JSON.parse(button.dataset.body);
  if (!button.dataset.dialog) return attempt(button, () => send(button, body));
  const dialog = document.getElementById(button.dataset.dialog);
  const form = dialog.querySelector("form");
  form.reset();
  clearRefusal(form);
  form.dataset.api = button.dataset.api;
  form.dataset.draft = `${dialog.id} ${button.dataset.api} ${button.dataset.body ?? ""}`;
  fill(form, body ?? {});
  restoreDraft(form);
  if (button.dataset.heading) dialog.ariaLabel = form.querySelector("h2").textContent = button.dataset.heading;
  dialog.showModal();
  document.activeElement.select?.();
});

// Escape only puts a dialog away, with what was typed in it.
on("click", "dialog form[data-api] [data-close]", ({ form }) => dropDraft(form));

// A form that starts training or spends money is sent by its button alone.
on("keydown", "form[data-no-enter] input:not([type=file])", (field, event) => event.key === "Enter" && event.preventDefault());

// A plain link would show a refusal as a page of JSON.
on("click", "a[data-export]", (link, event) => {
  event.preventDefault();
  attempt(link.closest("details.menu")?.querySelector("summary") ?? link, async () => {
    const response = await call("GET", link.href);
    const download = /filename="(.+)"/.exec(response.headers.get("Content-Disposition"))[1];
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download }).click();
    URL.revokeObjectURL(href);
  });
});
