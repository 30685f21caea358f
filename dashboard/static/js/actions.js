// Forms and buttons that call the JSON API, declared in the markup:
//   data-api="POST /api/..."   the request. A form sends its fields, a button its data-body
//   data-done, data-undo       a message on success, and the request that takes the action back
//   data-opens                 go to the session that the request returns
//   data-dialog="id"           open that dialog instead, with data-api and data-body handed to its form
//   data-heading               that dialog's heading, where it must say what it acts on

import { call, callJson } from "./api.js";
import { element, on, valuesOf } from "./dom.js";
import { refresh } from "./live.js";
import { toast } from "./toast.js";

/** Runs `work` once at a time, and shows its error in the form, or else as a toast. */
export async function attempt(control, work) {
  if (control.ariaBusy === "true") return;
  const output = control.closest("form")?.querySelector("output.error");
  output?.replaceChildren();
  control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (!output) return toast(error.message, { bad: true });
    output.textContent = error.message;
    output.scrollIntoView({ block: "nearest" });
  } finally {
    control.ariaBusy = null;
  }
}

export function openSession(summary) {
  location.assign(`/sessions/${summary.id}`);
}

async function send(source, body) {
  const { api, done, undo, opens } = source.dataset;
  const result = await callJson(...api.split(" "), body);
  if (opens !== undefined) return openSession(result);
  source.reset?.();
  source.closest("dialog")?.close();
  const takeBack = () => attempt(document.body, () => call(...undo.split(" ")).then(refresh));
  if (done) toast(done, { undo: undo && takeBack });
  await refresh();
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
  form.querySelector("output.error").replaceChildren();
  form.dataset.api = button.dataset.api;
  for (const [name, value] of Object.entries(body ?? {})) form.elements[name].value = value ?? "";
  if (button.dataset.heading) dialog.ariaLabel = form.querySelector("h2").textContent = button.dataset.heading;
  dialog.showModal();
  document.activeElement.select?.();
});

// A plain link would show a refusal as a page of JSON.
on("click", "a[data-export]", (link, event) => {
  event.preventDefault();
  attempt(link.closest("details").querySelector("summary"), async () => {
    const response = await call("GET", link.href);
    const download = /filename="(.+)"/.exec(response.headers.get("Content-Disposition"))[1];
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download }).click();
    URL.revokeObjectURL(href);
  });
});
