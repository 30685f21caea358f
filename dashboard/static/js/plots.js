// Plotly, which is large, so it loads only once a plot is in view. The colours suit both themes.

import { element } from "./dom.js";

const COLOURS = [
  "#4c7df0", "#ee8a2f", "#22a879", "#d9569c", "#8f6be8",
  "#1fa9c4", "#c2a21a", "#e25555", "#7fae2e", "#8792a6",
];
const AXIS = { gridcolor: "#8088982b", zerolinecolor: "#80889866", fixedrange: true, automargin: true };

let loading;

export function colour(index) {
  return COLOURS[index % COLOURS.length];
}

/** Plotly reads a little HTML in names, and these come from generated code. */
export function asText(name) {
  return element("span", {}, name).innerHTML;
}

export async function draw(node, traces, { xaxis, yaxis, ...layout }) {
  await (loading ??= new Promise((onload, onerror) => {
    document.head.append(element("script", { src: "/vendor/plotly.min.js", onload, onerror }));
  }));
  if (!node.isConnected) return;
  const look = {
    font: { family: "Inter, system-ui, sans-serif", size: 11, color: "#7b8494" },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 8, r: 8, t: 6, b: 8 },
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: "#1c212b", bordercolor: "#39404e", font: { color: "#eef1f6" }, namelength: -1 },
    xaxis: { ...AXIS, spikethickness: -2, spikecolor: "#80889888", spikedash: "solid", ...xaxis },
    yaxis: { ...AXIS, hoverformat: ".3~g", nticks: 5, ...yaxis },
  };
  await Plotly.react(node, traces, { ...look, ...layout }, { displayModeBar: false, responsive: true });
}

/** Plotly listens to the window, so a plot that is merely removed would never be freed. */
export function release(root) {
  for (const plot of root.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
}

export function swatch(index) {
  return element("i", { className: "swatch", style: `background: ${colour(index)}` });
}
