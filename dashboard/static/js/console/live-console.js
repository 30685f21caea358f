// The live episode. The server holds all of its state: this sends commands, and draws each status.

import { element } from "../dom.js";
import { dropDraft } from "../drafts.js";
import { refresh } from "../live.js";
import { bands } from "../time-plot.js";
import "./hand-controls.js";
import "./joystick.js";
import { Link } from "./link.js";
import { chooseSource, chosenSource, followIterations, indicate } from "./sources.js";

// Pictures come first: without a GPU, drawing the rest for each one would delay them.
const PLOT_MS = 200;
const PACE_MS = 2000;
const NOTED_WAIT_SECONDS = 1;
const FIRST_PLOT_SECONDS = 5;
const MOVES = ["play", "step", "intervene"];
const ENDINGS = { time: "The episode is over", terminated: "The environment ended the episode", diverged: "The simulation diverged" };
const MODES = { limp: "Limp", homing: "Moving to the home pose", holding: "Holding the home pose", running: "Running", damping: "Damping" };

class LiveConsole extends HTMLElement {
  static observedAttributes = ["hidden"];
  #status = null;
  #values = [];
  #plotted = 0;
  #pace = null;
  /** The form has been changed since it was last sent, so no status may fill it in. */
  #typed = false;
  #form = this.querySelector(".setup");
  #hand = this.querySelector("hand-controls");
  #joystick = this.querySelector("command-joystick");
  #link = new Link(this.getAttribute("src"), {
    onUpdate: (status, picture) => this.#update(status, picture),
    onLost: (cause, waits) => this.#lose(cause, waits),
  });

  constructor() {
    super();
    const send = (command) => this.#link.send(command);
    this.addEventListener("hand", ({ detail }) => send({ do: "move", hand: detail }));
    this.addEventListener("steer", ({ detail }) => send({ do: "steer", joystick: detail }));
    // Wherever the focus is.
    addEventListener("keydown", ({ code }) => code === "Escape" && this.#robot && send({ do: "pause" }), true);
    this.addEventListener("press", ({ detail }) => this.#press(detail));
    this.addEventListener("click", ({ target, detail: clicks }) => {
      const button = target.closest("button");
      if (button?.dataset.press) this.#press(button.dataset.press);
      if (button && clicks && !button.dataset.preset) this.#takeKeys();
    });
    this.#find("[name=speed]").onchange = ({ target }) => this.#takeKeys(send({ do: "pace", speed: Number(target.value) }));
    this.#find("[name=view]").onchange = ({ target }) => this.#takeKeys(send({ do: "look", view: target.value }));
    this.#find(".curtain button").onclick = () => this.#link.open();
    this.#form.onsubmit = (event) => this.#begin(event.preventDefault());
    this.#form.oninput = () => this.#edited((this.#typed = !this.#status?.episode || this.#changed));
    this.#find(".waiting button").onclick = () => send({ do: "cancel" });
    this.#find(".changed button").onclick = () => this.#edited(this.#showSetup(this.#status.episode.setup));
    for (const name of ["policy", "critic"]) {
      this.#find(`[data-source=${name}] select`).onchange = () => this.#chose(name);
      followIterations(this.#form, name);
    }
    document.addEventListener("visibilitychange", () => document.hidden && send({ do: "pause" }));
    const url = new URL(location.href);
    const iteration = Number(url.searchParams.get("iteration"));
    const chosen = Number.isInteger(iteration) && iteration > 0;
    this.#link.open(chosen ? `?iteration=${iteration}` : "");
    if (!chosen) return;
    dropDraft(this.#form);
    url.searchParams.delete("iteration"); // or a reload would undo whatever is chosen next
    history.replaceState(null, "", url);
  }

  attributeChangedCallback() {
    if (this.hidden) this.#link.send({ do: "pause" });
  }

  #find(selector) {
    return this.querySelector(selector);
  }

  get #robot() {
    return this.#status?.episode?.robot;
  }

  /** Or Space and Enter would go to whatever was clicked last. */
  #takeKeys() {
    this.#find(".cockpit").focus({ preventScroll: true });
  }

  #press(name) {
    const { episode, playing, starting, waiting } = this.#status ?? {};
    const human = episode && episode.takeover !== null;
    const stops = playing || this.#robot?.mode === "homing";
    const meant = { toggle: stops ? "pause" : "play", confirm: human ? "accept" : "intervene" }[name] ?? name;
    // The server would refuse it, and any refusal puts a robot in damping.
    if (this.#robot && meant !== "abandon" && !this.#find(`[data-press=${meant}]:enabled:not([hidden])`)) return;
    if (!MOVES.includes(meant)) {
      if (episode && (human || this.#robot || meant !== "abandon")) this.#send({ do: meant });
    } else if (waiting?.blocks && (starting || meant === "step")) {
      return; // it would only wait for the same answer
    } else if (!this.#blocked && ((episode && !this.#changed) || this.#form.reportValidity())) {
      this.#send({ do: meant, setup: this.#setup });
    }
  }

  /** A press never queues behind a server that is slow to answer. */
  #send(command) {
    if (this.#status?.waiting?.blocks) this.#link.send({ do: "cancel" });
    if (command.setup) this.#typed = false;
    this.#link.send(command);
  }

  /** What the form says. */
  get #setup() {
    const { seed, seconds, pictures, mapping, robot } = this.#form.elements;
    const [policy, critic] = ["policy", "critic"].map((name) => chosenSource(this.#form, name));
    // With no server its settings are out of sight, and must not count as a change.
    const unseen = ![policy, critic].some((source) => typeof source === "string") && this.#status?.episode?.setup;
    const sent = unseen || { pictures: pictures.checked, mapping: mapping.value };
    return { policy, critic, pictures: sent.pictures, mapping: sent.mapping, seed: seed.valueAsNumber, seconds: seconds.valueAsNumber, robot: robot.value.trim() || null };
  }

  get #changed() {
    const inForce = this.#status?.episode?.setup;
    return Boolean(inForce) && Object.entries(this.#setup).some(([name, value]) => value !== inForce[name]);
  }

  /** An episode that has moved cannot take the form's changes, and must not run as though it had. */
  get #blocked() {
    return this.#changed && (this.#status.episode.steps > 0 || this.#status.episode.takeover !== null);
  }

  #edited() {
    if (!this.#status) return;
    if (this.#status.playing && this.#changed) this.#link.send({ do: "pause" });
    this.#showButtons(this.#status);
  }

  /** An iteration's critic goes with its policy. While there is nothing to lose, a choice applies at once. */
  #chose(name) {
    const chosen = (source) => chosenSource(this.#form, source);
    if (name === "policy" && typeof chosen("critic") === "number") {
      chooseSource(this.#form, "critic", typeof chosen("policy") === "number" ? chosen("policy") : null);
    }
    const { steps = 0, takeover = null } = this.#status?.episode ?? {};
    if (!steps && takeover === null && chosen("policy") !== "" && chosen("critic") !== "") this.#form.requestSubmit();
    this.#edited();
  }

  #begin() {
    const setup = this.#setup;
    const begin = () => this.#takeKeys(this.#send({ do: "begin", setup }));
    if (!this.#status?.episode?.segments.length) return begin();
    const dialog = document.querySelector("#discard");
    Object.assign(dialog, { returnValue: "", onclose: () => dialog.returnValue && begin() }).showModal();
  }

  #lose(cause, waits) {
    this.#status = null;
    this.#curtain(cause, waits);
    this.#find(".phase").textContent = "Paused";
    for (const button of this.querySelectorAll("[data-press], [name=begin]")) button.disabled = true;
    this.#find(".changed").hidden = this.#find(".waiting").hidden = true;
    this.#find(".robot-controls output").textContent = "";
  }

  #curtain(text, button = false) {
    this.#find(".curtain").hidden = !text;
    this.#find(".curtain p").textContent = text;
    this.#find(".curtain button").hidden = !button;
  }

  #update(status, picture) {
    const [before, { episode }] = [this.#status, (this.#status = status)];
    const human = Boolean(episode) && episode.takeover !== null;
    if (picture) this.#find("canvas").getContext("2d", { alpha: false }).drawImage(picture, 0, 0);
    picture?.close();
    this.#joystick.show(episode ?? {});
    this.#hand.lendTo(this.#joystick.drives && !human ? this.#joystick : null);
    if (!before) {
      this.#hand.restart(status.hand.mode);
      this.#joystick.restart(status.joystick.drawn);
    } else if (!human && before.episode && before.episode.takeover !== null) this.#hand.centre();
    if (before && status.saved !== before.saved) refresh().catch(() => {});
    for (const name of ["speed", "view"]) if (status[name] !== before?.[name]) this.#find(`[name=${name}]`).value = status[name];
    const setup = episode ? episode.serial !== before?.episode?.serial && episode.setup : !before && status.asked;
    if (setup && !this.#typed) this.#showSetup(setup);
    const faults = ({ fault, field, warnings } = {}) => `${[fault, field, warnings]}`;
    if (faults(status) !== faults(before ?? {})) this.#showFaults(status);
    const waited = this.#showWait(status);
    indicate(this.#find(".view"), human, Boolean(this.#robot) && !status.playing);
    if (!(status.playing && before?.playing && episode.takeover === before.episode.takeover)) {
      const idle = status.fault ? "The episode could not start. Play tries again." : status.asked ? "Play starts an episode." : "Choose a policy, and start an episode.";
      this.#curtain(status.starting ? "Starting the episode" : episode ? "" : idle);
      this.#showButtons(status);
    }
    if (status.playing && !before?.playing) this.#edited(); // the form may have changed while it was starting
    const policy = episode?.setup.policy;
    const phase = this.#robot ? MODES[this.#robot.mode] ?? "No link to the robot"
      : waited ? "Waiting" : ENDINGS[episode?.ended] ?? (status.playing ? this.#paceText(status) : "Paused");
    if (this.#robot) this.#showRobot(episode);
    this.#find(".phase").textContent = [phase, typeof policy === "number" ? `Iteration ${policy}` : policy].filter(Boolean).join(" · ");
    if (!status.playing) this.#pace = null;
    if (episode) this.#showEpisode(episode, human, status.playing);
    else this.#showNoEpisode();
    this.dispatchEvent(new CustomEvent("shown", { detail: status }));
  }

  /** Returns whether the policy's server or the robot has taken long enough to say so. */
  #showWait({ waiting, asked }) {
    const [note, long] = [this.#find(".waiting"), waiting?.seconds >= NOTED_WAIT_SECONDS];
    note.hidden = !long;
    const why = asked?.robot ? "" : " A model's first answer can take minutes.";
    if (long) note.firstElementChild.textContent = `${waiting.server} has not answered for ${waiting.seconds}\u00a0s.${why}`;
    return long;
  }

  #showRobot({ robot: { mode, moving, reason, missed }, ended }) {
    const next = ended ? "Save the episode or start a new one." : !mode ? "Start a new episode to connect again."
      : !moving ? "Stand clear, and press Home." : mode === "holding" ? "Play runs the policy." : "";
    const text = [reason, next, missed && `The console was too late for ${missed} of its steps.`].filter(Boolean).join(" ");
    const output = this.#find(".robot-controls output");
    if (output.textContent !== text) output.textContent = text;
  }

  #showSetup({ policy, critic, pictures, mapping, seed, seconds, robot }) {
    chooseSource(this.#form, "policy", policy);
    chooseSource(this.#form, "critic", critic);
    const { elements } = this.#form;
    [elements.pictures.checked, elements.seed.value, elements.seconds.value, elements.robot.value] = [pictures, seed, seconds, robot];
    [elements.mapping.value, this.#typed] = [mapping, false];
    dropDraft(this.#form);
  }

  #showFaults({ fault, field, warnings }) {
    for (const input of this.#form.elements) input.ariaInvalid = input.name === field ? "true" : null;
    if (field === "mapping") this.#find(".model-keys").open = true;
    const note = (tone) => (text) => element("p", { className: `note ${tone}` }, element("span", {}, ...text.split("`").map(
      (part, index) => (index % 2 ? element("code", {}, part) : part),
    )));
    this.#find(".faults").replaceChildren(...[fault].filter(Boolean).map(note("bad")), ...warnings.map(note("warn")));
  }

  #showButtons({ episode, starting, waiting, playing }) {
    const busy = starting && !waiting;
    const [human, ready, blocked] = [Boolean(episode) && episode.takeover !== null, Boolean(episode) && !busy, this.#blocked];
    const movable = !starting && !episode?.ended && !blocked;
    const enabled = { toggle: movable, step: movable && !waiting?.blocks, intervene: movable, accept: ready, abandon: ready, save: ready && !human && (playing || episode.steps > 0) };
    const robot = episode?.robot;
    const hidden = { intervene: human, accept: !human, abandon: !human || Boolean(robot), step: Boolean(robot), toggle: Boolean(robot) };
    if (robot) {
      const home = movable && !this.#changed && !robot.moving && ["limp", "damping"].includes(robot.mode);
      const play = robot.moving && robot.mode === "holding" && !playing;
      Object.assign(enabled, { home, play, pause: true, intervene: playing, save: enabled.save && !robot.moving });
    }
    this.#find(".robot-controls").hidden = !robot;
    this.#find("[name=speed]").hidden = Boolean(robot);
    for (const button of this.querySelectorAll("[data-press]")) {
      Object.assign(button, { disabled: !enabled[button.dataset.press], hidden: hidden[button.dataset.press] ?? false });
    }
    for (const field of this.#form.querySelectorAll("input, select, textarea, [data-preset]")) field.disabled = human || Boolean(robot?.moving);
    this.#form.elements.begin.disabled = busy || human || Boolean(robot?.moving);
    this.#find(".changed").hidden = !blocked || starting;
    this.#find("[data-press=save]").classList.toggle("primary", Boolean(episode?.ended) && !human);
    this.#find(".saving").classList.toggle("blocked", human && !robot);
    this.#find(".play").ariaLabel = playing ? "Pause" : "Play";
    this.#find(".transport").toggleAttribute("data-playing", playing);
    this.#hand.className = human ? "by-human" : "by-policy";
  }

  /** Says so if the machine or a server cannot keep up. */
  #paceText({ episode, speed }) {
    const now = { at: performance.now(), time: episode.steps * episode.dt, speed };
    if (this.#pace?.speed !== speed) this.#pace = now;
    const [waited, { time }] = [now.at - this.#pace.at, this.#pace];
    if (waited > PACE_MS + (10_000 * episode.dt) / speed) this.#pace = { ...now, reached: (1000 * (now.time - time)) / waited };
    const { reached } = this.#pace;
    return reached < 0.85 * speed ? `Live, held back to ${reached.toPrecision(2)}×` : speed < 1 ? `Live, at ${speed}×` : "Live";
  }

  #showNoEpisode() {
    this.#find(".elapsed").textContent = "0.00 s";
    this.#find(".strip").replaceChildren();
    this.#find(".critic").hidden = true;
  }

  #showEpisode(episode, human, playing) {
    const { dt, steps, most_steps: total } = episode;
    const segments = [...episode.segments, ...(human ? [{ start: episode.takeover, end: steps }] : [])];
    this.#values.splice(episode.values_from, Infinity, ...episode.values);
    this.#hand.showAction(episode.action, episode.proposed);
    this.#find(".elapsed").textContent = `${(steps * dt).toFixed(2)} of ${Number((total * dt).toFixed(2))} s`;
    if (playing && performance.now() - this.#plotted < PLOT_MS) return;
    this.#plotted = performance.now();
    this.#find(".strip").replaceChildren(...bands(segments, steps, total));
    if ((this.#find(".critic").hidden = episode.setup.critic === null || Boolean(episode.robot))) return;
    const plot = this.#find("time-plot");
    // The axis doubles as it fills, or the start of a long episode would be a sliver.
    let span = FIRST_PLOT_SECONDS / dt;
    while (span < steps) span *= 2;
    span = Math.min(span, total);
    plot.show({ value: this.#values }, { dt, steps: span, fromZero: false, background: bands(segments, steps, span) });
    plot.showTime(steps * dt);
  }
}

customElements.define("live-console", LiveConsole);
