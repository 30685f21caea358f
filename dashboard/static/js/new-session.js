// The form for a new session. Every named field goes to the API under its name.

import { attempt, openSession } from "./actions.js";
import { callJson } from "./api.js";
import { element, valuesOf } from "./dom.js";
import { dropDraft } from "./drafts.js";

const form = document.querySelector("#new-session");
const reading = form.querySelector("#reading");
const [suggestion, featured, skills] = ["#suggestion", "#featured", "#skills > div"].map((id) => form.querySelector(id));
const { intent, env, model, deployable, terrain, motion, minutes, steps } = form.elements;
const [otherChoice, other, sheet] = ["#other-choice", "#other-robot", "#robot-sheet"].map((id) => form.querySelector(id));
let typing;
let latest = 0;
let listed;
let sheetShown;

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

/** A question about the chosen robot, as it would be built. */
function robotUrl(question, more = {}) {
  const query = new URLSearchParams({ deployable: deployable.checked, terrain: terrain.value, ...more });
  return `/api/robots/${encodeURIComponent(env.value)}/${question}?${query}`;
}

/** For a robot that is read from a file: its labelled picture, and what was inferred. */
async function showRobotSheet() {
  if (sheetShown === robotUrl("notes")) return;
  const asked = (sheetShown = robotUrl("notes"));
  const picture = element("robot-picture");
  picture.setAttribute("src", robotUrl("picture"));
  sheet.replaceChildren(aside("Reading the robot…"));
  sheet.hidden = !(env.value && otherChoice.checked);
  const answer = env.value && (await callJson("GET", asked).catch((error) => ({ error })));
  if (asked !== sheetShown) return;
  sheet.hidden = !answer;
  if (!answer) return;
  const warning = (text) => element("p", { className: "note warn" }, text);
  if (answer.error) {
    sheetShown = undefined; // so that the next change asks again
    return sheet.replaceChildren(warning(answer.error.message));
  }
  const notes = element("ul", { className: "robot-notes" }, ...answer.notes.map((note) => element("li", {}, note)));
  const advice = aside("Check the labels before you train. A TOML file beside the robot's own overrides what was inferred.");
  const heading = element("h3", {}, "How p2p reads this robot");
  const texts = [heading, ...answer.doubts.map(warning), notes, ...(otherChoice.checked ? [advice] : [])];
  sheet.replaceChildren(picture, element("div", { className: "stack tight" }, ...texts));
}

/** `builtin` can say at once how it reads the sentence. */
async function showReading() {
  const mine = ++latest;
  const builtin = (model.value.trim() || model.placeholder).toLowerCase() === "builtin";
  let [text, className, instead] = ["", "", ""];
  if (motion.files.length) text = 'It will imitate the clip. Words may change that, as in "slower" or "loop it".';
  else if (builtin && intent.value.trim() && env.value) {
    const answer = await callJson("GET", robotUrl("reading", { intent: intent.value })).catch((error) => ({ text: error.message }));
    if (answer.understood) [text, className] = [`Read as: ${answer.text}`, "understood"];
    else [text, className, instead] = [answer.text.split("\n")[0], "refused", answer.suggestion ?? ""];
  }
  if (mine !== latest) return;
  Object.assign(reading, { textContent: text, className });
  suggestion.hidden = !instead;
  suggestion.querySelector("button").textContent = instead;
}

async function showBudgetWarning() {
  const url = () => `/api/robots/${encodeURIComponent(env.value)}/budget-warning?${new URLSearchParams(valuesOf([minutes, steps]))}`;
  const asked = url();
  const text = await callJson("GET", asked).catch(() => ""); // Start names a value that is wrong
  if (asked === url()) Object.assign(form.querySelector("#short-budget"), { textContent: text, hidden: !text });
}

function start() {
  const request = valuesOf(form.elements);
  const uploads = [...form.querySelectorAll("input[type=file]")].filter((field) => field.files.length);
  if (!uploads.length) return callJson("POST", "/api/sessions", request);
  const body = new FormData();
  body.append("request", JSON.stringify(request));
  for (const { name, files: [file], dataset } of uploads) {
    if (file.size > dataset.mostBytes) {
      const cause = `${file.name} is over the limit of ${dataset.mostBytes / 1e6} MB.`;
      throw Object.assign(new Error(cause), { fields: [name] });
    }
    body.append(name, file);
  }
  return callJson("POST", "/api/sessions/with-references", body);
}

form.addEventListener("input", ({ target }) => {
  showRobot();
  if (target.name === "env") showSkills();
  if (target === form || ["env", "minutes", "steps"].includes(target.name)) showBudgetWarning();
  clearTimeout(typing);
  typing = setTimeout(() => Promise.all([showReading(), showSkills(), showRobotSheet()]), 350);
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(form.querySelector("[type=submit]"), async () => {
    const summary = await start();
    dropDraft(form);
    await openSession(summary);
  });
});

showRobot();
showReading();
showSkills();
showRobotSheet();
