// The choice of a policy or a critic: an iteration's number, a server's address, or null for none.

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

/** Replaces the iterations to choose from, and keeps the choice. */
export function offerIterations(form, name, options) {
  const [[select], chosen] = [fields(form, name), chosenSource(form, name)];
  for (const option of [...select.options]) if (Number(option.value)) option.remove();
  select.prepend(...[...options].map(({ text, value }) => new Option(text, value)));
  chooseSource(form, name, chosen);
}

/** Says who is in control, in words and in the colour of the frame round the picture. */
export function indicate(view, human) {
  view.className = `view by-${human ? "human" : "policy"}`;
  const [label, text] = [view.querySelector(".indicator b"), `${human ? "Human" : "Policy"} in control`];
  if (label.textContent !== text) label.textContent = text; // a screen reader would say it every time
}
