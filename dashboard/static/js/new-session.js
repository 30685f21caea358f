// The form for a new session. Every named field goes to the API under its name.

import { attempt, openSession } from "./actions.js";
import { callJson } from "./api.js";
import { valuesOf } from "./dom.js";

const form = document.querySelector("#new-session");
const reading = form.querySelector("#reading");
const { intent, env, model } = form.elements;
const [otherChoice, other] = ["#other-choice", "#other-robot"].map((id) => form.querySelector(id));
let typing;
let latest = 0;

function showRobot() {
  otherChoice.value = other.control.value.trim();
  other.hidden = !otherChoice.checked;
  other.control.required = otherChoice.checked;
  for (const list of form.querySelectorAll("[data-robot]")) list.hidden = list.dataset.robot !== env.value;
}

/** `builtin` can say at once how it reads the sentence. */
async function showReading() {
  const mine = ++latest;
  const builtin = (model.value.trim() || model.placeholder).toLowerCase() === "builtin";
  let [text, className] = ["", ""];
  if (builtin && intent.value.trim() && env.value) {
    const query = new URLSearchParams({ intent: intent.value });
    const url = `/api/robots/${encodeURIComponent(env.value)}/reading?${query}`;
    const answer = await callJson("GET", url).catch((error) => ({ text: error.message }));
    if (answer.understood) [text, className] = [`Read as: ${answer.text}`, "understood"];
    else [text, className] = [answer.text.split("\n")[0], "refused"];
  }
  if (mine === latest) Object.assign(reading, { textContent: text, className });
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

form.addEventListener("input", () => {
  showRobot();
  clearTimeout(typing);
  typing = setTimeout(showReading, 350);
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(form.querySelector("[type=submit]"), async () => openSession(await start()));
});

showRobot();
showReading();
