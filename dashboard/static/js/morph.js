// Changes a live tree to match a fresh one from the server, so that a playing video, an open panel
// and half a typed sentence all survive.

const SET_BY_THE_PERSON = new Set(["open", "aria-selected", "aria-busy", "data-playing", "data-edited", "data-drafted"]);
const KEEPS_ITS_CHILDREN = "[data-own], [data-edited], output.error, form:has([aria-invalid])";

export function morph(live, fresh) {
  const byId = new Map([...live.children].filter((child) => child.id).map((child) => [child.id, child]));
  const wantedIds = new Set([...fresh.children].map((child) => child.id));
  for (const [id, child] of byId) if (!wantedIds.has(id)) child.remove();

  let next = live.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    // Moving a node would restart its video and take its focus, so what stands before it goes instead.
    const match = wanted.id ? byId.get(wanted.id) : !next?.id && next;
    if (wanted.id && match) while (next !== match && !next.id) next = removed(next);
    if (!match || match.nodeName !== wanted.nodeName) {
      live.insertBefore(wanted, next);
      continue;
    }
    if (match === next) next = next.nextSibling;
    else live.insertBefore(match, next);
    update(match, wanted);
  }
  while (next) next = removed(next);
}

function removed(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

function update(live, fresh) {
  if (live.nodeType !== Node.ELEMENT_NODE) {
    if (live.data !== fresh.data) live.data = fresh.data;
    return;
  }
  // A browser stops updating a field once it has been typed in, even if that text has since been saved.
  const stored = live.matches("textarea:not([data-own]), input[type=search]:not(:focus)") ? live.defaultValue : null;
  if (stored !== null && live.value.trim() === stored.trim() && fresh.defaultValue !== stored) live.value = fresh.defaultValue;
  for (const { name } of [...live.attributes]) {
    if (!fresh.hasAttribute(name) && !SET_BY_THE_PERSON.has(name)) live.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (live.getAttribute(name) !== value && !SET_BY_THE_PERSON.has(name)) live.setAttribute(name, value);
  }
  const chosen = fresh.value;
  if (!live.matches(KEEPS_ITS_CHILDREN)) morph(live, fresh);
  // A choice follows the address, as after Back, except while the person is making it.
  if (live.nodeName === "SELECT" && live !== document.activeElement) live.value = chosen;
}
