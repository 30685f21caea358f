// The form for a new session. Every named field goes to the API under its name.

import { attempt, openSession } from "./actions.js";
import { callJson } from "./api.js";
import { element, valuesOf } from "./dom.js";

const form = document.querySelector("#new-session");
const reading = form.querySelector("#reading");
const [suggestion, featured, skills] = ["#suggestion", "#featured", "#skills > div"].map((id) => form.querySelector(id));
const { intent, env, model, deployable, terrain } = form.elements;
const [otherChoice, other] = ["#other-choice", "#other-robot"].map((id) => form.querySelector(id));
let typing;
let latest = 0;
let listed;

function showRobot() {
  otherChoice.value = other.control.value.trim();
  other.hidden = !otherChoice.checked;
  other.control.required = otherChoice.checked;
}

const aside = (text) => element("p", { className: "muted small" }, text);

function chip(example) {
  const button = element("button", { type: "button", className: "chip" }, example);
  button.dataset.example = "";
  return button;
}

function skillRow({ name, about, examples, parameters, passed_on: passedOn }) {
  const facts = [
    about,
    parameters.length && `Takes: ${parameters.join(", ")}.`,
    passedOn.length && `Passed on ${passedOn.join(", ")}.`,
  ];
  const chips = element("div", { className: "row" }, ...examples.map(chip));
  return [
    element("dt", {}, name.replaceAll("_", " ")),
    element("dd", { className: "stack tight" }, chips, aside(facts.filter(Boolean).join(" "))),
  ];
}

/** The library's skills that the chosen robot accepts. */
async function showSkills() {
  if (listed === env.value) return;
  const robot = (listed = env.value);
  featured.replaceChildren();
  skills.replaceChildren(aside(robot ? "Loading…" : "Name the robot first."));
  if (!robot) return;
  const answer = await callJson("GET", `/api/robots/${encodeURIComponent(robot)}/skills`).catch((error) => ({ error }));
  if (robot !== listed) return;
  if (answer.error) {
    listed = undefined; // so that the next change asks again
    skills.replaceChildren(aside(answer.error.message));
  } else if (answer.skills.length) {
    featured.replaceChildren(element("span", { className: "muted small" }, "Try"), ...answer.examples.map(chip));
    skills.replaceChildren(element("dl", { className: "pairs" }, ...answer.skills.flatMap(skillRow)), aside(answer.units));
  } else skills.replaceChildren(aside("No skill fits this robot, so it needs a model."));
}

/** `builtin` can say at once how it reads the sentence. */
async function showReading() {
  const mine = ++latest;
  const builtin = (model.value.trim() || model.placeholder).toLowerCase() === "builtin";
  let [text, className, instead] = ["", "", ""];
  if (builtin && intent.value.trim() && env.value) {
    const query = new URLSearchParams({ intent: intent.value, deployable: deployable.checked, terrain: terrain.value });
    const url = `/api/robots/${encodeURIComponent(env.value)}/reading?${query}`;
    const answer = await callJson("GET", url).catch((error) => ({ text: error.message }));
    if (answer.understood) [text, className] = [`Read as: ${answer.text}`, "understood"];
    else [text, className, instead] = [answer.text.split("\n")[0], "refused", answer.suggestion ?? ""];
  }
  if (mine !== latest) return;
  Object.assign(reading, { textContent: text, className });
  suggestion.hidden = !instead;
  suggestion.querySelector("button").textContent = instead;
}

function start() {
  const request = valuesOf(form.elements);
  const uploads = [...form.querySelectorAll("input[type=file]")].filter((field) => field.files.length);
  if (!uploads.length) return callJson("POST", "/api/sessions", request);
  const body = new FormData();
  body.append("request", JSON.stringify(request));
  for (const { name, files: [file], dataset } of uploads) {
    if (file.size > dataset.mostBytes) {
      throw new Error(`The ${name} ${file.name} is over the limit of ${dataset.mostBytes / 1e6} MB.`);
    }
    body.append(name, file);
  }
  return callJson("POST", "/api/sessions/with-references", body);
}

form.addEventListener("input", ({ target }) => {
  showRobot();
  if (target.name === "env") showSkills();
  clearTimeout(typing);
  typing = setTimeout(() => Promise.all([showReading(), showSkills()]), 350);
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(form.querySelector("[type=submit]"), async () => openSession(await start()));
});

showRobot();
showReading();
showSkills();
