// A saved episode: its cameras and every plot on one clock, and the person's verdict.

import { attempt } from "../actions.js";
import { callJson } from "../api.js";
import { on } from "../dom.js";
import { refresh } from "../live.js";
import { bands } from "../time-plot.js";
import { toast } from "../toast.js";
import { chosenSource, followIterations, indicate } from "./sources.js";

// At a frame's very start, rounding may show the one before.
const INTO_FRAME_SECONDS = 1e-4;

class EpisodeReplay extends HTMLElement {
  #timeline = null;
  #step = 0;
  #asked = 0;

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
    this.#computeCritic(form);

    this.addEventListener("moment", ({ detail }) => this.#show(Math.floor((detail + INTO_FRAME_SECONDS) / dt)));
    this.addEventListener("seek", ({ detail }) => this.#seek(Math.round(detail / dt)));
    this.addEventListener("input", ({ target }) => target.type === "range" && this.#seek(Math.round(target.valueAsNumber / dt)));
    this.#show(0);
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
    [this.querySelector(".critic time-plot").hidden, form.ariaBusy, form.querySelector("output").textContent] = [true, false, ""];
  }

  async #computeCritic(form) {
    this.#clearCritic(form);
    const [critic, mine] = [chosenSource(form, "critic"), this.#asked];
    const [plot, output] = [this.querySelector(".critic time-plot"), form.querySelector("output")];
    if (critic === null) return;
    form.ariaBusy = true;
    const body = { critic, pictures: form.elements.pictures.checked };
    const value = await callJson("POST", `${this.getAttribute("src")}/critic`, body).catch((error) => error);
    if (mine !== this.#asked) return;
    form.ariaBusy = false;
    if (value instanceof Error) return output.append(value.message);
    plot.hidden = false;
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

// A verdict that is pressed again is taken back. The note goes with whichever button is pressed.
on("submit", "form[data-review]", (form, event) => {
  event.preventDefault();
  const { submitter } = event;
  const passed = submitter.ariaPressed === "true" ? null : JSON.parse(submitter.value || form.dataset.passed);
  attempt(submitter, async () => {
    await callJson("PUT", form.dataset.review, { passed, note: form.elements.note.value });
    if (!submitter.value) toast("The note is saved.");
    await refresh();
  });
});

// A note that is left is saved, or the page would show one that the loop and exports do not have.
on("focusout", "form[data-review] textarea", (note, { relatedTarget }) => {
  const { form } = note;
  if (form.contains(relatedTarget) || note.value.trim() === note.defaultValue) return;
  form.requestSubmit(form.querySelector("button:not([value])"));
});
