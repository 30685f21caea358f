// An iteration's training curves: a small plot for each figure, with the range over seeds as a band.

import { callJson } from "./api.js";
import { element, inView } from "./dom.js";
import { colour, swatch } from "./palette.js";
import { draw, release } from "./plots.js";

const HEADINGS = { episode: "Episodes", term: "Reward terms, mean per step", ppo: "PPO" };
const RELOAD_MS = 5000;

class TrainingCurves extends HTMLElement {
  static observedAttributes = ["version"];
  #plots = new Map();
  #wanted = false;
  #loading = false;

  async attributeChangedCallback() {
    this.#wanted = true;
    if (this.#loading) return;
    this.#loading = true;
    while (this.#wanted) {
      await inView(this);
      this.#wanted = false;
      await callJson("GET", this.getAttribute("src")).then(
        (curves) => this.#show(curves),
        (error) => this.#say(error.message),
      );
      await new Promise((resolve) => setTimeout(resolve, RELOAD_MS));
    }
    this.#loading = false;
  }

  disconnectedCallback() {
    release(this);
  }

  #say(text) {
    release(this);
    this.#plots.clear();
    this.replaceChildren(element("p", { className: "note" }, text));
  }

  #show({ groups, charts }) {
    if (!charts.length) return this.#say("No trial of this iteration has reported an update.");
    if (charts.some((chart) => !this.#plots.has(keyOf(chart)))) this.#layOut(groups, charts);
    for (const chart of charts) {
      const plot = this.#plots.get(keyOf(chart));
      const traces = chart.lines.flatMap((line) => tracesOf(line, groups[line.group]));
      const layout = {
        xaxis: { nticks: 5, rangemode: "tozero", hoverformat: ".3~s" },
        yaxis: { range: rangeIfFlat(chart) },
      };
      inView(plot).then(() => draw(plot, traces, layout));
    }
  }

  #layOut(groups, charts) {
    release(this);
    const legend = groups.map((group, index) => element("span", {}, swatch(index), group.label));
    this.replaceChildren(element("div", { className: "legend" }, ...legend));
    for (const [kind, members] of Map.groupBy(charts, (chart) => chart.kind)) {
      const figures = members.map((chart) => {
        const plot = element("div", { className: "plot" });
        this.#plots.set(keyOf(chart), plot);
        return element("figure", {}, element("figcaption", {}, chart.name), plot);
      });
      this.append(element("h4", {}, HEADINGS[kind]), element("div", { className: "charts" }, ...figures));
    }
  }
}

function keyOf(chart) {
  return `${chart.kind}/${chart.name}`;
}

/** Plotly would draw a constant 0.001 on an axis from -1 to 1. */
function rangeIfFlat({ lines }) {
  const [low, high] = [Math.min(...lines.flatMap((l) => l.low)), Math.max(...lines.flatMap((l) => l.high))];
  return high && high - low < 1e-9 * Math.abs(high) ? [Math.min(0, 2 * high), Math.max(0, 2 * high)] : undefined;
}

function tracesOf({ group, steps: x, mean, low, high }, { label }) {
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip", showlegend: false };
  return [
    { ...edge, y: low },
    { ...edge, y: high, fill: "tonexty", fillcolor: `${colour(group)}33` },
    { x, y: mean, name: label, mode: "lines", line: { color: colour(group), width: 1.6 } },
  ];
}

customElements.define("training-curves", TrainingCurves);
