// Each reward term over one episode. Its cursor follows the video, and dragging it moves the video.
// It is plain SVG: it is on every session's page, and loading Plotly would stall the video there.

import { callJson } from "./api.js";
import { element } from "./dom.js";
import { colour, swatch } from "./palette.js";

function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Round values from `low` to `high`, at most `most` steps apart. */
function ticks(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => (high - low) / size <= most);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(6)));
}

function chart(series, dt, seconds) {
  const all = series.flatMap(({ values }) => values);
  const [least, most] = [Math.min, Math.max].map((pick) => all.reduce((a, b) => pick(a, b), 0));
  const margin = 0.06 * (most - least) || 1;
  const [low, high] = [least - margin, most + margin];
  const x = (time) => (100 * time) / seconds;
  const y = (value) => (100 * (high - value)) / (high - low);
  // A step's reward is paid for the state that it ends in.
  const lines = series.map(({ values, index }) => {
    const points = values.map((value, step) => `${x((step + 1) * dt)},${y(value)}`).join(" ");
    return svg("polyline", { points, stroke: colour(index) });
  });
  return [
    ...ticks(low, high, 5).map((value) => element("span", { className: "y", style: `top: ${y(value)}%` }, value)),
    ...ticks(0, seconds, 6).map((time) => element("span", { className: "x", style: `left: ${x(time)}%` }, `${time} s`)),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, ...lines),
  ];
}

class TermPlot extends HTMLElement {
  #time = 0;
  #shown = null;

  async connectedCallback() {
    try {
      this.#draw(await callJson("GET", this.getAttribute("src")));
    } catch (error) {
      this.replaceChildren(element("p", { className: "note bad" }, error.message));
    }
  }

  showTime(time) {
    this.#time = time;
    if (!this.#shown) return;
    const { cursor, series, dt, seconds } = this.#shown;
    cursor.style.left = `${Math.min(time / seconds, 1) * 100}%`;
    for (const { values, readout } of series) {
      const value = values[Math.min(Math.max(Math.round(time / dt) - 1, 0), values.length - 1)];
      readout.textContent = value?.toFixed(Math.abs(value) < 10 ? 3 : 1) ?? "";
    }
  }

  #draw({ dt, terms }) {
    const series = Object.entries(terms).map(([name, values], index) => (
      { name, values, index, visible: true, readout: element("b") }
    ));
    const seconds = dt * Math.max(1, ...series.map(({ values }) => values.length));
    const cursor = element("div", { className: "cursor" });
    const track = element("div", { className: "track" });
    const redraw = () => track.replaceChildren(...chart(series.filter((term) => term.visible), dt, seconds), cursor);

    track.onpointerdown = track.onpointermove = ({ buttons, clientX }) => {
      const { left, width } = track.getBoundingClientRect();
      const detail = Math.max((clientX - left) / width, 0) * seconds;
      if (buttons === 1) this.dispatchEvent(new CustomEvent("seek", { detail, bubbles: true }));
    };
    const legend = series.map((term) => {
      const onclick = ({ currentTarget }) => {
        currentTarget.ariaPressed = term.visible = !term.visible;
        redraw();
      };
      const properties = { type: "button", title: "Show or hide this term", ariaPressed: true, onclick };
      return element("button", properties, swatch(term.index), term.name, term.readout);
    });

    redraw();
    this.replaceChildren(track, element("div", { className: "legend" }, ...legend));
    this.#shown = { cursor, series, dt, seconds };
    this.showTime(this.#time);
  }
}

customElements.define("term-plot", TermPlot);
