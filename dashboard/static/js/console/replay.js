// A saved episode: its cameras and every plot on one clock, and the person's verdict.

import { attempt } from "../actions.js";
import { call, callJson } from "../api.js";
import { on } from "../dom.js";
import { dropDraft, keepDraft } from "../drafts.js";
import { refresh } from "../live.js";
import { clearRefusal, showRefusal } from "../refusals.js";
import { bands } from "../time-plot.js";
import { toast } from "../toast.js";
import { chosenSource, followIterations, indicate } from "./sources.js";

// At a frame's very start, rounding may show the one before.
const INTO_FRAME_SECONDS = 1e-4;

class EpisodeReplay extends HTMLElement {
  #timeline = null;
  #step = 0;
  #asked = 0;
  #stopped = null;

  async connectedCallback() {
    followIterations(this.querySelector("form"), "critic");
    try {
      this.#timeline = await callJson("GET", this.getAttribute("src"));
    } catch (error) {
      return toast(error.message, { bad: true });
    }
    const { actions, states, terms, dt } = this.#timeline;
    this.#plot(".actions", actions);
    if (!(this.querySelector(".terms").hidden = !Object.keys(terms).length)) this.#plot(".terms", terms);
    const choice = this.querySelector(".states select");
    choice.replaceChildren(...Object.keys(states).map((title) => new Option(title)));
    (choice.onchange = () => this.#plot(".states", states[choice.value] ?? {}))();

    const form = this.querySelector("form");
    form.onsubmit = (event) => this.#computeCritic(form, event.preventDefault());
    form.oninput = () => this.#clearCritic(form);
    form.querySelector("select").onchange = ({ target }) => target.value === "server" || this.#computeCritic(form);
    form.querySelector(".stop-waiting").onclick = () => this.#clearCritic(form);
    if (typeof chosenSource(form, "critic") === "number") this.#computeCritic(form);

    this.addEventListener("moment", ({ detail }) => this.#show(Math.floor((detail + INTO_FRAME_SECONDS) / dt)));
    this.addEventListener("seek", ({ detail }) => this.#seek(Math.round(detail / dt)));
    this.addEventListener("input", ({ target }) => target.type === "range" && this.#seek(Math.round(target.valueAsNumber / dt)));
    this.#show(0);
  }

  disconnectedCallback() {
    this.#clearCritic(this.querySelector("form"));
  }

  #plot(section, lines, options = {}) {
    const { dt, steps, segments } = this.#timeline;
    const plot = this.querySelector(`${section} time-plot`);
    plot.show(lines, { dt, steps, background: bands(segments, steps, steps), ...options });
    plot.showTime(this.#step * dt);
  }

  /** The plot, and any answer that is on its way, are of a critic that the form has stopped naming. */
  #clearCritic(form) {
    this.#asked++;
    // A browser has six connections to the server, and a request that waits for a critic holds one.
    if (form.ariaBusy === "true") this.#stopped = call("DELETE", `${this.getAttribute("src")}/critic`).catch(() => {});
    [this.querySelector(".critic time-plot").hidden, form.ariaBusy] = [true, false];
    clearRefusal(form);
  }

  async #computeCritic(form) {
    this.#clearCritic(form);
    const [critic, mine] = [chosenSource(form, "critic"), this.#asked];
    if (critic === null) return;
    form.ariaBusy = true;
    await this.#stopped;
    if (mine !== this.#asked) return;
    const { pictures, mapping } = form.elements;
    const body = { critic, pictures: pictures.checked, mapping: mapping.value };
    const value = await callJson("POST", `${this.getAttribute("src")}/critic`, body).catch((error) => error);
    if (mine !== this.#asked) return;
    form.ariaBusy = false;
    if (value instanceof Error) {
      const field = value.message.includes("the model's keys") ? mapping : typeof critic === "string" ? form.elements.critic : null;
      return showRefusal(form, Object.assign(value, { field }));
    }
    this.querySelector(".critic time-plot").hidden = false;
    this.#plot(".critic", { value }, { fromZero: false });
  }

  #seek(step) {
    const { dt, steps } = this.#timeline;
    this.querySelector("episode-player")?.seek(Math.min(step, steps - 1) * dt + INTO_FRAME_SECONDS);
    this.#show(step);
  }

  #show(wanted) {
    const { dt, steps, segments } = this.#timeline;
    const step = (this.#step = Math.min(wanted, steps - 1));
    for (const plot of this.querySelectorAll("time-plot")) plot.showTime(step * dt);
    indicate(this.querySelector(".view"), segments.some(({ start, end }) => start <= step && step < end));
    this.querySelector(".phase").textContent = `Replay, step ${step} of ${steps}`;
  }
}

customElements.define("episode-replay", EpisodeReplay);

const isEdited = (note) => note.value.trim() !== note.defaultValue;
const newerNotes = new WeakMap(); // by form: a note from elsewhere that the person has been shown

// `replaces` holds the note that an edit began from, so that the edit cannot overwrite a newer one unseen.
on("beforeinput", "form[data-review] [name=note]", (note) => {
  if (!isEdited(note)) note.form.elements.replaces.value = note.defaultValue;
});

/** Sends the note too if it has been edited. */
async function review(form, changes, replaces = form.elements.replaces.value) {
  const { note } = form.elements;
  const [typed, edited] = [note.value, isEdited(note)];
  try {
    await callJson("PATCH", form.dataset.review, edited ? { ...changes, note: typed, replaces } : changes);
  } catch (error) {
    await refresh().catch(() => {});
    if (edited && note.defaultValue !== replaces.trim()) {
      newerNotes.set(form, note.defaultValue);
      error.message += " “Save note” replaces it with yours.";
    }
    throw Object.assign(error, { field: edited ? note : null });
  }
  newerNotes.delete(form);
  if (edited) form.elements.replaces.value = typed;
  if (note.value === typed) dropDraft(form);
  else keepDraft(form);
  await refresh();
}

// A verdict that is pressed again is taken back.
on("submit", "form[data-review]", (form, event) => {
  event.preventDefault();
  const { submitter } = event;
  attempt(submitter, async () => {
    if (submitter.value) return review(form, { passed: submitter.ariaPressed === "true" ? null : JSON.parse(submitter.value) });
    await review(form, {}, newerNotes.get(form));
    toast("The note is saved.");
  });
});

// A note that is left is saved, or the page would show one that the loop and exports do not have.
on("focusout", "form[data-review] [name=note]", (note, { relatedTarget }) => {
  const { form } = note;
  if (form.contains(relatedTarget) || !isEdited(note) || note.ariaInvalid) return;
  attempt(form.elements.save, () => review(form, {}));
});
