// The colours of lines in plots. They suit both themes.

import { element } from "./dom.js";

const COLOURS = [
  "#4c7df0", "#ee8a2f", "#22a879", "#d9569c", "#8f6be8",
  "#1fa9c4", "#c2a21a", "#e25555", "#7fae2e", "#8792a6",
];

export function colour(index) {
  return COLOURS[index % COLOURS.length];
}

export function swatch(index) {
  return element("i", { className: "swatch", style: `background: ${colour(index)}` });
}
