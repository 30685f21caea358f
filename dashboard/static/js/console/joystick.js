// The commands of a policy that follows them: a slider for each number, and for a velocity, keys and sticks too.
// It emits "steer" when they change.

import { clamp } from "../dom.js";

// For forward, left and turning left: the key for more, the key for less, and which way which stick pushes.
const DRIVES = [["W", "S", 1, 1], ["A", "D", 0, -1], ["Q", "E", 2, -1]];

class CommandJoystick extends HTMLElement {
  #pushes = [];
  #told = null;
  #drawn = this.querySelector("[name=drawn]");
  #rows = [...this.querySelectorAll("li")].map((row) => {
    const slider = row.querySelector("input");
    return { row, slider, low: Number(slider.min), high: Number(slider.max), axis: row.dataset.axis };
  });

  constructor() {
    super();
    this.addEventListener("input", (event) => this.#tell(event.stopPropagation()));
    // A velocity's sliders spring back, as a stick does.
    for (const type of ["pointerup", "pointercancel", "keyup", "blur"]) addEventListener(type, () => this.#springBack());
    this.addEventListener("focusout", () => this.#springBack());
    for (const { row, axis } of this.#rows) {
      row.querySelectorAll("kbd").forEach((key, index) => (key.textContent = DRIVES[axis][1 - index]));
    }
  }

  /** Whether keys and sticks have anything to drive. */
  get drives() {
    return !this.hidden && this.#rows.some(({ axis }) => axis);
  }

  /** After connecting: the server has let go of everything, and remembers only whether commands are drawn. */
  restart(drawn) {
    [this.#drawn.checked, this.#told] = [drawn, null];
    for (const { slider } of this.#rows) slider.value = 0;
    this.#tell();
  }

  /** `held` has the codes of the keys that are down, and `pad` the gamepad's pushes. */
  push(held, pad) {
    this.#pushes = DRIVES.map(([more, less, stick, sign]) => held.has(`Key${more}`) - held.has(`Key${less}`) + sign * (pad[stick] ?? 0));
    this.#tell();
  }

  show({ commands, velocity, robot }) {
    if ((this.hidden = !commands)) return;
    this.#drawn.closest("label").hidden = Boolean(robot);
    this.querySelector(".reached").hidden = !velocity;
    this.#rows.forEach(({ row, slider, axis }, index) => {
      const [asked, reached] = row.querySelectorAll(".reading");
      asked.textContent = commands[index].toFixed(2);
      reached.textContent = velocity?.[axis]?.toFixed(2) ?? "";
      slider.disabled = this.#drawn.checked && !robot;
    });
  }

  #springBack() {
    for (const { slider, axis } of this.#rows) if (axis) slider.value = 0;
    this.#tell();
  }

  #tell() {
    const values = this.#rows.map(({ row, slider, low, high, axis }) => {
      const push = clamp(this.#pushes[axis] ?? 0, -1, 1);
      row.dataset.push = Math.sign(push);
      return push ? clamp(Math.abs(push) * (push > 0 ? high : low), low, high) : slider.valueAsNumber;
    });
    const joystick = { drawn: this.#drawn.checked, values };
    if (this.#told === (this.#told = JSON.stringify(joystick))) return;
    this.dispatchEvent(new CustomEvent("steer", { detail: joystick, bubbles: true }));
  }
}

customElements.define("command-joystick", CommandJoystick);
