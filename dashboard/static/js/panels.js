// Parts of a page that are fetched only when opened, which keeps a long session light.

import { fetchDocument } from "./api.js";
import { element, on } from "./dom.js";
import { morph } from "./morph.js";

async function fill(panel, url, stillWanted = () => true) {
  const fresh = await fetchDocument(url).then(
    (page) => page.body,
    (error) => element("div", {}, element("p", { className: "note bad" }, error.message)),
  );
  if (stillWanted()) morph(panel, fresh);
}

/** Tabs with a `data-src` each, of which at most one is open. A new `version` fetches it again. */
class TabPanels extends HTMLElement {
  static observedAttributes = ["version"];

  constructor() {
    super();
    this.addEventListener("click", (event) => {
      const clicked = event.target.closest("[role=tab]");
      if (!clicked) return;
      const opening = clicked !== this.#selected;
      for (const tab of this.querySelectorAll("[role=tab]")) tab.ariaSelected = opening && tab === clicked;
      if (!opening) this.#panel.replaceChildren();
      this.#load();
    });
  }

  attributeChangedCallback() {
    queueMicrotask(() => this.#load());
  }

  get #selected() {
    return this.querySelector("[role=tab][aria-selected=true]");
  }

  get #panel() {
    return this.querySelector("[role=tabpanel]");
  }

  #load() {
    const tab = this.#selected;
    if (tab) fill(this.#panel, tab.dataset.src, () => tab === this.#selected);
  }
}

customElements.define("tab-panels", TabPanels);

// `toggle` does not bubble.
document.addEventListener(
  "toggle",
  ({ target }) => target.open && target.dataset.src && fill(target.lastElementChild, target.dataset.src),
  true,
);

on("click", "button[data-panel]", (button) => {
  button.closest("article").querySelector(`[role=tab][name=${button.dataset.panel}]`).click();
});
