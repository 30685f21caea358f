// Plotly, which is large, so it loads only once a plot is in view. Its greys suit both themes.

import { element } from "./dom.js";

const AXIS = { gridcolor: "#8088982b", zerolinecolor: "#80889866", fixedrange: true, automargin: true };

let loading;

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
    yaxis: { ...AXIS, hoverformat: ".3~g", nticks: 5, ticklabelstandoff: 4, ...yaxis },
  };
  await Plotly.react(node, traces, { ...look, ...layout }, { displayModeBar: false, responsive: true });
}

/** Plotly listens to the window, so a plot that is merely removed would never be freed. */
export function release(root) {
  for (const plot of root.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
}
