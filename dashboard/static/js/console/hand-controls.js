// Sliders, keys and a gamepad, added up into one number for each actuator.
// It emits "hand" when they change, and "press" for a key or a button that stands for a command.

import { clamp, element } from "../dom.js";
import { watchGamepad } from "./gamepad.js";

// By their place on the keyboard, whatever its layout: the first of a pair pushes up.
const KEYS = ["QA", "WS", "ED", "RF", "TG", "YH", "UJ", "IK"];
const PRESSES = { Space: "toggle", Period: "step", Enter: "confirm", Escape: "abandon" };
const TYPING = "textarea, select, input:not([type=range], [type=radio], [type=checkbox]), dialog *";

class HandControls extends HTMLElement {
  #held = new Set();
  #pad = [];
  #padIgnored = false;
  #joystick = null;
  #group = 0;
  #told = null;
  #rows = [...this.querySelectorAll(".actuators li")].map((row) => (
    { row, slider: row.querySelector("input"), low: Number(row.dataset.low), high: Number(row.dataset.high) }
  ));

  constructor() {
    super();
    this.addEventListener("input", ({ target }) => (target.name === "mode" ? this.centre() : this.tell()));
    this.querySelector(".centre").onclick = () => this.centre();
    addEventListener("keydown", (event) => this.#keyDown(event));
    addEventListener("keyup", ({ code }) => this.#held.delete(code) && this.tell());
    addEventListener("blur", () => this.#letGo()); // the key's release goes to another window
    const hint = this.querySelector(".gamepad");
    const hints = {
      absent: hint.textContent,
      ready: "Gamepad: A intervenes or accepts, and B abandons.",
      unknown: "For a gamepad to work, the browser must know its layout, and it does not know this one's. Try its XInput mode, or another browser.",
    };
    watchGamepad({
      onState: (state) => state === hint.dataset.state || (hint.textContent = hints[(hint.dataset.state = state)]),
      onPush: (pushes) => {
        this.#padIgnored &&= pushes.some(Boolean);
        this.tell((this.#pad = this.#padIgnored ? [] : pushes));
      },
      onPress: (name) => (name === "group" ? this.#useGroup(this.#group + 1) : this.#press(name)),
    });
    this.#useGroup(0);
    this.centre();
  }

  get #mode() {
    return this.querySelector("[name=mode]:checked").value;
  }

  /** After connecting: the server has let go of everything, and remembers only the mode. */
  restart(mode) {
    this.querySelector(`[name=mode][value=${mode}]`).checked = true;
    this.#told = null;
    this.centre();
  }

  /** The keys and sticks drive this joystick in place of the actuators, or with null, the actuators again. */
  lendTo(joystick) {
    if (joystick === this.#joystick) return;
    this.#letGo();
    this.#joystick = joystick;
    this.toggleAttribute("data-lent", Boolean(joystick));
  }

  /** What is held now counts for nothing until it has been released. */
  #letGo() {
    [this.#pad, this.#padIgnored] = [[], true];
    this.tell(this.#held.clear());
  }

  centre() {
    for (const { slider, low, high } of this.#rows) {
      const [min, max] = this.#mode === "offset" ? [(low - high) / 2, (high - low) / 2] : [low, high];
      Object.assign(slider, { min, max, value: clamp(0, min, max) });
    }
    this.tell();
  }

  tell() {
    const strength = this.querySelector("[name=strength]").valueAsNumber;
    this.#joystick?.push(this.#held, this.#pad);
    const values = this.#rows.map(({ row, slider, low, high }, index) => {
      const place = index - this.#group * KEYS.length;
      const [up, down] = [...(KEYS[place] ?? "--")].map((letter) => this.#held.has(`Key${letter}`));
      const push = this.#joystick ? 0 : clamp(up - down + (this.#pad[place] ?? 0), -1, 1);
      row.dataset.push = Math.sign(push);
      return slider.valueAsNumber + (push * strength * (high - low)) / 2;
    });
    const hand = { mode: this.#mode, values };
    if (this.#told === (this.#told = JSON.stringify(hand))) return;
    this.dispatchEvent(new CustomEvent("hand", { detail: hand, bubbles: true }));
  }

  /** The action of the last step, and the policy's for it. */
  showAction(action, proposed) {
    this.#rows.forEach(({ row, low, high }, index) => {
      const [zero, taken, its] = [0, action[index], proposed[index]].map((v) => 100 * clamp((v - low) / (high - low), 0, 1));
      const [bar, tick] = row.querySelector(".gauge").children;
      bar.style.cssText = `left: ${Math.min(zero, taken)}%; width: ${Math.abs(taken - zero)}%`;
      tick.style.left = `${its}%`;
      row.querySelector(".reading").textContent = action[index].toFixed(2);
    });
  }

  #keyDown(event) {
    const { code, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || target.matches(TYPING) || !this.offsetParent) return;
    if (code in PRESSES) {
      if (target.matches("button, a, summary, [type=checkbox]") && ["Space", "Enter"].includes(code)) return;
      event.preventDefault();
      if (!event.repeat || code === "Period") this.#press(PRESSES[code]);
    } else if (/^Digit[1-9]$/.test(code)) {
      this.#useGroup(code.at(-1) - 1);
    } else if (code.startsWith("Key") && !event.repeat) {
      this.tell(this.#held.add(code));
    }
  }

  #press(name) {
    if (this.offsetParent) this.dispatchEvent(new CustomEvent("press", { detail: name, bubbles: true }));
  }

  #useGroup(group) {
    this.#group = group % Math.ceil(this.#rows.length / KEYS.length);
    this.#rows.forEach(({ row }, index) => {
      const [up, down] = KEYS[index - this.#group * KEYS.length] ?? [];
      const digit = element("kbd", { className: "group" }, Math.floor(index / KEYS.length) + 1);
      row.querySelector(".keys").replaceChildren(...(up ? [down, up].map((key) => element("kbd", {}, key)) : [digit]));
    });
    this.tell();
  }
}

customElements.define("hand-controls", HandControls);
