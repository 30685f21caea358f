// Shows why a form was refused in its `output.error`, under the field at fault, until the form is changed.
// An error's `fields` are names, the likeliest first. "criteria.2.weight" is the `weight` within the third
// child of `[data-rows=criteria]`, and a row may also go by the value of its `name` field.
//   data-field   another name that a field answers to
//   data-stays   on an output whose text is still needed while the form is put right

import { on } from "./dom.js";

const homes = new WeakMap(); // by output: where it stood before it went to a field

function fieldAt(form, path) {
  let [name, index, inner] = path.split(".");
  let scope = form;
  const rows = [...form.querySelectorAll(`[data-rows="${CSS.escape(name)}"] > *`)];
  if (rows.length) {
    scope = rows[index] ?? rows.findLast((row) => row.querySelector("[name=name]").value === index);
    name = inner ?? "name";
  }
  const named = `:is([name="${CSS.escape(name)}"], [data-field="${CSS.escape(name)}"])`;
  const found = [...(scope?.querySelectorAll(`${named}:not([type=hidden], [hidden] *)`) ?? [])];
  return found.findLast((field) => field.dataset.field) ?? found.find((field) => field.checked) ?? found[0];
}

/** What ends the line on which the field stands. */
function lineOf(field) {
  const cell = field.closest(".fields > *");
  const beside = (other) => other.offsetTop < cell.offsetTop + cell.offsetHeight;
  if (cell) return [...cell.parentElement.children].findLast(beside) ?? cell;
  return field.closest(".bounds, [role=radiogroup]") ?? field.closest(".field") ?? field;
}

export function clearRefusal(form) {
  const output = form.querySelector("output.error");
  if (!output) return;
  output.replaceChildren();
  homes.get(output)?.replaceWith(output);
  homes.delete(output);
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
}

/** Returns whether the form could show it. */
export function showRefusal(form, error) {
  const output = form?.querySelector("output.error");
  if (!output?.isConnected || form.closest("dialog:not([open])")) return false;
  clearRefusal(form);
  const suspects = error.fields?.map((path) => fieldAt(form, path)).filter(Boolean) ?? [];
  const isQuoted = ({ type, value }) => type === "text" && value.includes(":") && error.message.includes(value);
  const field = error.field ?? suspects.find(isQuoted) ?? suspects[0];
  if (field) {
    const home = document.createComment("");
    homes.set(output, home);
    output.replaceWith(home);
    field.closest("details")?.setAttribute("open", "");
    lineOf(field).after(output);
    field.ariaInvalid = true;
    field.focus({ preventScroll: true });
  }
  output.textContent = error.message;
  output.scrollIntoView({ block: field ? "center" : "nearest" });
  return true;
}

on("input", "form:not(:has(output[data-stays]))", clearRefusal);

// The browser cannot point at a bad field inside a closed block.
document.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
