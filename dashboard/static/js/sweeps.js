// The pages of sweeps: the grid's videos, the form for a new sweep, and deleting one.

import { attempt, leave } from "./actions.js";
import { callJson } from "./api.js";
import { element, on, valuesOf } from "./dom.js";
import { dropDraft } from "./drafts.js";

const inView = new Set();
let playing = !matchMedia("(prefers-reduced-motion: reduce)").matches;

/** Only the videos in view are loaded and played. */
function playOrPause(clip) {
  const video = clip.querySelector("video");
  if (playing && inView.has(clip)) video.play().catch(() => {}); // it was paused before it had loaded
  else video.pause();
}

const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    inView[isIntersecting ? "add" : "delete"](target);
    playOrPause(target);
  }
});

customElements.define("sweep-clip", class extends HTMLElement {
  connectedCallback() {
    this.querySelector("video").muted = true;
    watcher.observe(this);
  }
  disconnectedCallback() {
    watcher.unobserve(this);
    inView.delete(this);
  }
});

// It draws its own button, so that a refresh leaves the choice alone.
customElements.define("clip-switch", class extends HTMLElement {
  connectedCallback() {
    const button = element("button", { type: "button", className: "switch", role: "switch" }, "Play the videos");
    button.ariaChecked = playing;
    button.onclick = () => {
      button.ariaChecked = playing = !playing;
      inView.forEach(playOrPause);
    };
    this.replaceChildren(button);
  }
});

on("click", "sweep-clip video", (video) => (video.paused ? video.play().catch(() => {}) : video.pause()));

on("click", "#delete-sweep", () => document.querySelector("#delete").showModal());
on("submit", "#delete form", (form, event) => {
  event.preventDefault();
  attempt(form.querySelector("[type=submit]"), async () => {
    await callJson("DELETE", form.dataset.sweep);
    await leave("/sweeps");
  });
});

function send(form, dryRun) {
  const request = { ...valuesOf(form.elements), dry_run: dryRun };
  if (request.suite) return callJson("POST", "/api/sweeps", request);
  const { files: [file], dataset } = form.elements.csv;
  const refusal = (cause) => Object.assign(new Error(cause), { fields: ["csv"] });
  if (!file) throw refusal("Choose a CSV file, or one of the bundled suites.");
  if (file.size > dataset.mostBytes) throw refusal(`${file.name} is over the limit of ${dataset.mostBytes / 1e6} MB. Split it.`);
  const body = new FormData();
  body.append("request", JSON.stringify(request));
  body.append("csv", file);
  return callJson("POST", "/api/sweeps/with-csv", body);
}

function showWarning(text) {
  Object.assign(form.querySelector("#short-budget"), { textContent: text, hidden: !text });
  form.querySelector("[type=submit] span").textContent = text ? "Start anyway" : "Start";
}

function showPlan({ cases, warning }) {
  showWarning(warning);
  const planned = document.querySelector("#planned");
  const intents = [...new Map(cases.map((row) => [row.line, row])).values()];
  const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
  planned.querySelector("h2").textContent = `${counted(cases.length, "case")}, from ${counted(intents.length, "intent")}`;
  const cells = (row) => [row.line, row.robot, row.instruction, row.category, row.difficulty, row.has_reference ? "Yes" : "No"];
  planned.querySelector("tbody").replaceChildren(
    ...intents.map((row) => element("tr", {}, ...cells(row).map((cell) => element("td", {}, cell)))),
  );
  planned.hidden = false;
  planned.scrollIntoView({ behavior: "smooth" });
}

const form = document.querySelector("#new-sweep");
const showUpload = () => form && (form.querySelector("#upload").hidden = form.elements.suite.value !== "");
addEventListener("pageshow", showUpload);
on("input", "#new-sweep", () => {
  showUpload();
  showWarning("");
  form.querySelector("#planned").hidden = true;
});
on("click", "#list-cases", (button) => attempt(button, async () => showPlan(await send(form, true))));
on("submit", "#new-sweep", (form, event) => {
  event.preventDefault();
  attempt(form.querySelector("[type=submit]"), async () => {
    const { minutes, steps } = form.elements;
    if ((minutes.value || steps.value) && form.querySelector("#short-budget").hidden) {
      const { warning } = await send(form, true);
      if (warning) return showWarning(warning);
    }
    const { id } = await send(form, false);
    dropDraft(form);
    await leave(`/sweeps/${id}`);
  });
});
