// Edits criteria as a form. Only what was changed is saved as a new version.

import { attempt, openSession } from "./actions.js";
import { call, callJson } from "./api.js";
import { on, valuesOf } from "./dom.js";
import { dropDraft } from "./drafts.js";

const rowsOf = (form) => [...form.querySelectorAll(".criterion-row")];
const newRow = (form) => form.querySelector("template").content.firstElementChild.cloneNode(true);

function criteriaOf(form) {
  return {
    ...valuesOf(form.querySelectorAll("[data-overall] [name]")),
    criteria: rowsOf(form).map((row) => valuesOf(row.querySelectorAll("[name]"))),
  };
}

/** The rows are listed in a field, so that the draft holds them. */
function rowsChanged(form) {
  form.elements.rows.value = rowsOf(form).map((row) => row.dataset.name).join(",");
  form.dispatchEvent(new Event("input", { bubbles: true }));
}

// A newer version from elsewhere replaces the form under review only while nothing has been typed in it.
on("input", "#review", (review) => review.setAttribute("data-edited", ""));

on("draft", "form.criteria-editor", (form, { detail }) => {
  const shown = rowsOf(form);
  const rows = detail.rows.split(",").map((name) => shown.find((row) => row.dataset.name === name) ?? newRow(form));
  form.querySelector("[data-rows]").replaceChildren(...rows);
});

on("click", ".criteria-editor [data-remove]", (button) => {
  const { form } = button;
  button.closest(".criterion-row").remove();
  rowsChanged(form);
});

on("click", ".criteria-editor [data-add]", ({ form }) => {
  const row = form.querySelector("[data-rows]").appendChild(newRow(form));
  row.querySelector("[name=sentence]").focus();
  rowsChanged(form);
});

on("submit", "form.criteria-editor", (form, event) => {
  event.preventDefault();
  const id = form.dataset.session;
  attempt(event.submitter, async () => {
    if (form.dataset.drafted) {
      await call("PUT", `/api/sessions/${id}/criteria?version=${form.elements.version.value}`, criteriaOf(form));
      dropDraft(form);
    }
    if ("resumes" in event.submitter.dataset) await callJson("POST", `/api/sessions/${id}/resume`, {});
    await openSession({ id });
  });
});
