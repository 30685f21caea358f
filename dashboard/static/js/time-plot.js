// Lines against seconds, with a cursor that follows a clock. Dragging it asks the clock to move.
// It is plain SVG: loading Plotly would stall a video, and redrawing it a live view.

import { element } from "./dom.js";
import { colour, swatch } from "./palette.js";

const MOST_POINTS = 1500;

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

/** The indexes to draw. Of a long line, the lowest and highest of each stretch, so that no spike is lost. */
function thinned(values) {
  const known = [...values.keys()].filter((step) => values[step] !== null);
  if (known.length <= MOST_POINTS) return known;
  const [size, kept] = [Math.ceil((2 * known.length) / MOST_POINTS), []];
  for (let first = 0; first < known.length; first += size) {
    const stretch = known.slice(first, first + size).sort((a, b) => values[a] - values[b]);
    kept.push(...[stretch[0], stretch.at(-1)].sort((a, b) => a - b));
  }
  return kept;
}

/** Who was in control when, as elements for a box that is `total` steps wide. */
export function bands(segments, steps, total) {
  const band = (by, start, end) => element("i", {
    className: `band by-${by}`, style: `left: ${(100 * start) / total}%; width: ${(100 * (end - start)) / total}%`,
  });
  const edges = [0, ...segments.flatMap(({ start, end }) => [start, end]), steps];
  return edges.slice(1).flatMap((end, index) => (end > edges[index] ? band(index % 2 ? "human" : "policy", edges[index], end) : []));
}

function chart(series, { dt, seconds, lag, fromZero }) {
  const all = series.flatMap(({ values }) => values).filter((value) => value !== null);
  const [least, most] = [Math.min, Math.max].map((pick) => all.reduce((a, b) => pick(a, b), fromZero ? 0 : all[0] ?? 0));
  const margin = Math.max(0.06 * (most - least), 1e-3 * Math.abs(most)) || 1;
  const [low, high] = [least - margin, most + margin];
  const x = (time) => (100 * time) / seconds;
  const y = (value) => (100 * (high - value)) / (high - low);
  const lines = series.map(({ values, index }) => {
    const points = thinned(values).map((step) => `${x((step + lag) * dt)},${y(values[step])}`).join(" ");
    return svg("polyline", { points, stroke: colour(index) });
  });
  return [
    ...ticks(low, high, 5).map((value) => element("span", { className: "y", style: `top: ${y(value)}%` }, value)),
    ...ticks(0, seconds, 6).map((time) => element("span", { className: "x", style: `left: ${x(time)}%` }, `${time} s`)),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, ...lines),
  ];
}

export class TimePlot extends HTMLElement {
  #time = 0;
  #series = [];
  #axes = null;
  #cursor = element("div", { className: "cursor" });
  #track = element("div", { className: "track" });

  /** `lines` has each name's value, or null, at every step. Step 0 is drawn `lag` steps after the start. */
  show(lines, { dt, steps, lag = 0, fromZero = true, background = [] }) {
    this.#axes = { dt, seconds: dt * steps, lag, fromZero, background };
    const names = Object.keys(lines);
    if (!this.#track.isConnected || `${names}` !== `${this.#series.map(({ name }) => name)}`) this.#build(names);
    for (const line of this.#series) line.values = lines[line.name];
    this.#redraw();
    this.showTime(this.#time);
  }

  showTime(time) {
    this.#time = time;
    if (!this.#axes) return;
    const { dt, seconds, lag } = this.#axes;
    this.#cursor.style.left = `${Math.min(time / seconds, 1) * 100}%`;
    for (const { values, readout } of this.#series) {
      let step = Math.min(Math.max(Math.round(time / dt) - lag, 0), values.length - 1);
      while (values[step] === null) step -= 1;
      readout.textContent = values[step]?.toFixed(Math.abs(values[step]) < 10 ? 3 : 1) ?? "";
    }
  }

  #redraw() {
    const visible = this.#series.filter((line) => line.visible);
    this.#track.replaceChildren(...this.#axes.background, ...chart(visible, this.#axes), this.#cursor);
  }

  #build(names) {
    this.#series = names.map((name, index) => ({ name, index, visible: true, readout: element("b") }));
    this.#track.onpointerdown = this.#track.onpointermove = ({ buttons, clientX }) => {
      const { left, width } = this.#track.getBoundingClientRect();
      const detail = Math.max((clientX - left) / width, 0) * this.#axes.seconds;
      if (buttons === 1) this.dispatchEvent(new CustomEvent("seek", { detail, bubbles: true }));
    };
    const legend = this.#series.map((line) => {
      const onclick = ({ currentTarget }) => {
        currentTarget.ariaPressed = line.visible = !line.visible;
        this.#redraw();
      };
      const properties = { type: "button", title: "Show or hide this line", ariaPressed: true, onclick };
      return element("button", properties, swatch(line.index), line.name, line.readout);
    });
    this.replaceChildren(this.#track, element("div", { className: "legend" }, ...legend));
  }
}

customElements.define("time-plot", TimePlot);
