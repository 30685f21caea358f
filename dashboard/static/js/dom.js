// Small helpers, mostly over the DOM.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Strings among the children become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Handles an event on whatever matches the selector, now or after a refresh. */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
}

/** Resolves once the node is near the viewport. */
export function inView(node) {
  return new Promise((resolve) => {
    const observer = new IntersectionObserver(
      (entries) => entries.some((entry) => entry.isIntersecting) && resolve(observer.disconnect()),
      { rootMargin: "200px" },
    );
    observer.observe(node);
  });
}

/**
 * Named fields as JSON. Ticked boxes with `data-list` make a list.
 * An empty field is left out, unless it has `data-keep-empty`: it is then sent as that attribute's text.
 */
export function valuesOf(fields) {
  const values = {};
  for (const field of fields) {
    if (!field.name || field.disabled || field.type === "file") continue;
    if ((field.type === "radio" || "list" in field.dataset) && !field.checked) continue;
    if ("list" in field.dataset) (values[field.name] ??= []).push(field.value);
    else if (field.type === "checkbox") values[field.name] = field.checked;
    else if (field.value.trim() === "") {
      if ("keepEmpty" in field.dataset) values[field.name] = field.dataset.keepEmpty;
    } else if (field.type === "number") values[field.name] = field.valueAsNumber;
    else values[field.name] = "json" in field.dataset ? parsed(field) : field.value;
  }
  return values;
}

function parsed(field) {
  try {
    return JSON.parse(field.value);
  } catch (error) {
    throw Object.assign(new Error(`This is not valid JSON: ${error.message}`), { field });
  }
}
