// Edits criteria as a form. Only what was changed is saved as a new version.

import { attempt, openSession } from "./actions.js";
import { call, callJson } from "./api.js";
import { on, valuesOf } from "./dom.js";

const edited = new WeakSet();

/** A newer version from elsewhere replaces the form under review only while nothing has been typed in it. */
function markEdited(form) {
  edited.add(form);
  form.closest("#review")?.setAttribute("data-edited", "");
}

function criteriaOf(form) {
  const rows = [...form.querySelectorAll(".criterion-row")];
  return {
    ...valuesOf(form.querySelectorAll("[data-overall] [name]")),
    criteria: rows.map((row) => valuesOf(row.querySelectorAll("[name]"))),
  };
}

on("input", "form.criteria-editor", markEdited);

on("click", ".criteria-editor [data-remove]", (button) => {
  markEdited(button.form);
  button.closest(".criterion-row").remove();
});

on("click", ".criteria-editor [data-add]", ({ form }) => {
  markEdited(form);
  const rows = form.querySelector(".criterion-rows");
  rows.append(form.querySelector("template").content.cloneNode(true));
  rows.lastElementChild.querySelector("[name=sentence]").focus();
});

on("submit", "form.criteria-editor", (form, event) => {
  event.preventDefault();
  const { session: id, version } = form.dataset;
  attempt(event.submitter, async () => {
    if (edited.has(form)) await call("PUT", `/api/sessions/${id}/criteria?version=${version}`, criteriaOf(form));
    edited.delete(form);
    if ("resumes" in event.submitter.dataset) await callJson("POST", `/api/sessions/${id}/resume`, {});
    openSession({ id });
  });
});

// The browser cannot point at a bad field inside a closed block.
document.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
